//! Globs as the subjects that a consumer asks for.
//!
//! Every wildcard of a glob can match a slash, so only the segments before the first are known.

use super::subject::{ROOT, write_token};

/// Subjects that together match all that `site` exports under `globs`, and as little else as
/// they can. No two overlap. A server before 2.10 takes only one.
pub fn filters(site: &str, globs: &[String], may_be_several: bool) -> Vec<String> {
    let mut filters = Vec::<Filter>::new();
    for glob in globs {
        let mut filter = Filter::of(glob);
        while let Some(place) =
            filters.iter().position(|it| !(may_be_several && it.parts_from(&filter)))
        {
            filter = filter.cover(&filters.remove(place));
        }
        filters.push(filter);
    }
    filters.iter().map(|filter| filter.spell(site)).collect()
}

struct Filter {
    /// `None` is any one. A subject has at least as many.
    tokens: Vec<Option<String>>,
    /// Its last token is `None`, and more may follow.
    is_open: bool,
}

impl Filter {
    fn of(glob: &str) -> Self {
        let token = |segment: &str| {
            let mut token = String::new();
            write_token(segment, &mut token);
            Some(token)
        };
        let Some(wildcard) = glob.find(['*', '?', '[']) else {
            return Self { tokens: glob.split('/').map(token).collect(), is_open: false };
        };
        let mut tokens = Vec::from_iter(glob[..wildcard].split('/').map(token));
        tokens.pop();
        // A slash in a set need not be in the tag.
        let slashes = glob[..glob.find('[').unwrap_or(glob.len())].matches('/').count();
        tokens.resize(slashes + 1, None);
        Self { tokens, is_open: true }
    }

    /// Whether the two first differ where each has a word. It is not enough that no subject matches
    /// both: beside a wildcard, or at the start of a longer filter, 2.10.27 overlooks a word.
    fn parts_from(&self, other: &Self) -> bool {
        let mut pairs = self.tokens.iter().zip(&other.tokens);
        matches!(pairs.find(|(ours, theirs)| ours != theirs), Some((Some(_), Some(_))))
    }

    /// The narrowest that matches all that either does.
    fn cover(&self, other: &Self) -> Self {
        let pairs = self.tokens.iter().zip(&other.tokens);
        let mut tokens = Vec::from_iter(pairs.map(|it| it.0.clone().filter(|_| it.0 == it.1)));
        let is_open = self.is_open || other.is_open || self.tokens.len() != other.tokens.len();
        if let Some(last) = tokens.last_mut().filter(|_| is_open) {
            *last = None;
        }
        Self { tokens, is_open }
    }

    fn spell(&self, site: &str) -> String {
        let mut tokens = Vec::from_iter(self.tokens.iter().map(|it| it.as_deref().unwrap_or("*")));
        if let Some(last) = tokens.last_mut().filter(|_| self.is_open) {
            *last = ">";
        }
        format!("{ROOT}.{site}.{}", tokens.join("."))
    }
}

#[cfg(test)]
mod tests {
    use tagbus_core::Pattern;

    use super::*;
    use crate::wire::subject_of;

    fn narrow(globs: &str, may_be_several: bool) -> String {
        let globs = Vec::from_iter(globs.split(' ').map(String::from));
        filters("s", &globs, may_be_several).join(" ").replace("tagbus.v1.s.", "")
    }

    #[test]
    fn globs_narrow_to_these_subjects() {
        for (globs, several, one) in [
            ("*", ">", ">"),
            ("salt/auth", "salt.auth", "salt.auth"),
            ("salt/job/*", "salt.job.>", "salt.job.>"),
            ("salt/job/*/ret/*", "salt.job.*.*.>", "salt.job.*.*.>"),
            ("a.b/deploy-[ab/]", "a%2Eb.>", "a%2Eb.>"),
            ("salt/job/* salt/auth", "salt.job.> salt.auth", "salt.>"),
            ("a/start b/start", "a.start b.start", "*.start"),
            ("app/n app/*/x", "app.>", "app.>"),
            ("app/n app/n/x ops/n", "app.> ops.n", "*.>"),
            ("salt/job/7/new salt/job/*", "salt.job.>", "salt.job.>"),
        ] {
            assert_eq!([narrow(globs, true), narrow(globs, false)], [several, one]);
        }
    }

    fn takes(filter: &str, subject: &str) -> bool {
        let mut tokens = subject.split('.');
        let fits = |wanted| tokens.next().is_some_and(|it| ["*", ">", it].contains(&wanted));
        filter.split('.').all(fits) && (filter.ends_with('>') || tokens.next().is_none())
    }

    #[test]
    fn a_tag_that_matches_a_glob_matches_exactly_one_filter() {
        let (mut random, mut matched) = (fastrand::Rng::with_seed(9), 0);
        let mut text = |pieces: &[&str]| {
            String::from_iter((0..random.usize(1..6)).map(|_| *random.choice(pieces).unwrap()))
        };
        for round in 0..4000 {
            let pieces = ["a", "b", "/", "/", ".", ">", "*", "?", "[a/]", "[!a]", "["];
            let globs = [(); 3].map(|()| text(&pieces));
            let filters = filters("s", &globs, round % 2 == 0);
            for _ in 0..50 {
                let tag = text(&["a", "b", "/", "/", ".", ">", "*", "["]);
                let takers = filters.iter().filter(|it| takes(it, &subject_of("s", &tag))).count();
                let is_wanted = globs.iter().any(|glob| Pattern::glob(glob).matches(&tag));
                assert!(takers == 1 || takers == 0 && !is_wanted, "{globs:?} {tag} {filters:?}");
                matched += usize::from(is_wanted);
            }
        }
        assert!(matched > 10_000, "{matched}");
    }
}
