use tagbus_salt::Data;
use tagbus_salt::internal::{Credentials, Lowstate, yaml};

/// The body of a request to the gateway, under arbitrary bytes.
pub fn commands(body: &[u8]) {
    let as_yaml = str::from_utf8(body).ok().and_then(|text| yaml::parse_data(text).ok());
    for data in tagbus_salt::internal::parse_plain(body).into_iter().chain(as_yaml) {
        assert!(data.as_msgpack().len() < 100 * body.len() + 1000);
        let value = data.value().unwrap();
        let Ok(low) = Lowstate::read(value) else { continue };
        let credentials =
            Credentials::read(value).unwrap_or(Credentials::Token { token: "t".into() });
        _ = (low.client(), low.wants_full_return(), low.order(credentials.clone(), "user"));
        if let Ok(call) = low.call(credentials) {
            // Whatever it was sent, a command cannot name a key or a user of its own.
            let load = Data::from_serde(&call);
            assert!(load.value().iter().all(|load| load.get("key").or(load.get("user")).is_none()));
        }
    }
}
