"""The check of imports finds each kind of fault."""

import unittest

from layers import breaches_of_layers, tangles

SOUND = {
    "lib.rs": "pub use bus::{Bus, Scope};",
    "types/mod.rs": "pub use self::time::Instant;",
    "types/time.rs": '// crate::bus::Bus\nconst A: &str = "crate::bus";\nmod tests {\nuse crate::Bus;',
    "index/mod.rs": "use crate::types::{Instant, time::{self, A}};",
    "index/trie.rs": "use super::Index;",
    "wheel/mod.rs": "",
    "bus/mod.rs": "pub use self::handle::Bus;",
    "bus/handle.rs": "use super::host::Host;",
    "bus/host.rs": "",
    "extras/mod.rs": "use crate::bus::{Bus, Scope};\nfn f() { crate::bus::Bus::new() }",
}


def problems(sources: dict[str, str]) -> list[str]:
    return [*tangles(sources), *breaches_of_layers(sources)]


class Layers(unittest.TestCase):
    def test_a_sound_tree_passes(self) -> None:
        self.assertEqual(list(problems(SOUND)), [])

    def test_each_fault_is_found(self) -> None:
        for name, source, expected in [
            ("wheel/mod.rs", "use crate::bus::Bus;", "not below"),
            ("wheel/mod.rs", "use crate::{types::Instant, index::{A, B}};", "not below"),
            ("wheel/mod.rs", "fn f(_: super::bus::Bus<H>) {}", "not below"),
            ("wheel/mod.rs", "use crate::Instant;", "through the crate's root"),
            ("wheel/mod.rs", "use super::*;", "through the crate's root"),
            ("bus/host.rs", "use super::handle::Bus;", "each other"),
            ("bus/host.rs", "use super::Bus;", "each other"),
            ("index/mod.rs", "mod trie;\nfn f() { trie::walk() }", "each other"),
            ("extras/mod.rs", "use crate::bus::{Bus, Listening};", "not public"),
            ("loose.rs", "", "no layer"),
        ]:
            with self.subTest(source):
                self.assertIn(expected, "\n".join(problems(SOUND | {name: source})))


if __name__ == "__main__":
    unittest.main()
