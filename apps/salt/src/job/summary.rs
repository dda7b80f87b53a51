//! What became of a job.

use serde::Serialize;

use super::Names;

/// What became of a job. Its fields are the JSON format, and each list is sorted.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Summary {
    /// The job's id.
    pub jid: String,
    /// Its function. Several are joined by commas.
    pub fun: Option<String>,
    /// Whether its `new` event was seen. If not, those who returned count as expected.
    pub announced: bool,
    /// Who was to answer.
    pub expected: Names,
    /// Those of `expected` who did.
    pub returned: Names,
    /// Those of `returned` who reported a failure.
    pub failed: Names,
    /// Those of `expected` who did not.
    pub missing: Names,
    /// In place of `missing`, if their returns may have gone unseen.
    pub unknown: Names,
    /// Those who returned without being expected.
    pub unexpected: Names,
    /// From the announcement to the last return.
    pub duration_s: Option<f64>,
}

impl Summary {
    /// Whether everyone who was expected has returned, and nobody has failed.
    pub fn is_success(&self) -> bool {
        self.failed.is_empty() && self.missing.is_empty() && self.unknown.is_empty()
    }

    /// Makes the missing unknown, for a caller whose own source of events had a gap.
    #[doc(hidden)]
    pub fn doubt(&mut self) {
        if !self.missing.is_empty() {
            self.unknown = std::mem::take(&mut self.missing);
        }
    }
}
