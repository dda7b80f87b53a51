//! The keys under which JSON has what it has no form for.

pub(super) const BYTES: &str = "$bytes";
pub(super) const DATETIME: &str = "$datetime";
pub(super) const EXT: &str = "$ext";
pub(super) const FLOAT: &str = "$float";
pub(super) const MAP: &str = "$map";

pub(super) const DATETIME_EXT: i8 = 78;
