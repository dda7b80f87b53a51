//! What tagbus needs of Salt's config files.

mod master;
mod minion;
mod settings;

pub use self::master::MasterConfig;
pub use self::minion::MinionConfig;
pub use self::settings::ConfigError;
