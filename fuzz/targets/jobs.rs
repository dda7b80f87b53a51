#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| tagbus_fuzzed::jobs(input));
