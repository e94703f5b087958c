#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| reloom_fuzz::symbols(bytes));
