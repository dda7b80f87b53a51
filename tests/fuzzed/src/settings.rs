use tagbus_salt::Data;
use tagbus_salt::internal::{Arguments, MasterConfig};
use tagbus_service::file::Settings;

/// The daemon's config, Salt's, and a job's argument, under arbitrary bytes.
pub fn settings(input: &[u8]) {
    if let Err(error) = tagbus_daemon::Config::parse(input) {
        assert!(!error.to_string().is_empty());
    }
    _ = MasterConfig::parse(input);
    if let Ok(word) = str::from_utf8(input) {
        let sent = Data::from_serde(&Arguments::parse([word]));
        assert_eq!(sent.value().unwrap().items().count(), 1);
    }
}
