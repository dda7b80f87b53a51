//! Replays the committed corpus of each fuzz target.

macro_rules! replay {
    ($($target:ident),*) => {$(
        #[test]
        fn $target() {
            let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/../../fuzz/corpus/", stringify!($target));
            let inputs: Vec<_> = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect();
            assert!(!inputs.is_empty());
            for path in inputs {
                println!("{}", path.display());
                tagbus_fuzzed::$target(&std::fs::read(path).unwrap());
            }
        }
    )*};
}

replay!(
    commands, jobs, json, link, nats, patterns, phrases, router, rules, salt, settings, sockets,
    wheel
);
