//! The bus's types, for Salt's events.

pub(crate) type Bus = tagbus_tokio::Bus<tagbus_salt::Event>;
pub(crate) type Scope = tagbus_tokio::Scope<tagbus_salt::Event>;
pub(crate) type Subscription = tagbus_tokio::Subscription<tagbus_salt::Event>;
pub(crate) type Reservation = tagbus_tokio::Reservation<tagbus_salt::Event>;
pub(crate) type Delivery = tagbus_tokio::Delivery<tagbus_salt::Event>;
pub(crate) type Sending = tagbus_tokio::Sending<tagbus_salt::Event>;
