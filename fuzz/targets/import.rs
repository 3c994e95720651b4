#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| mcp_wirelint::fuzzing::import(input));

libfuzzer_sys::fuzz_mutator!(|data: &mut [u8], size: usize, max_size: usize, seed: u32| {
    mcplint_fuzz::mutate(data, size, max_size, seed)
});

libfuzzer_sys::fuzz_crossover!(|first: &[u8], second: &[u8], out: &mut [u8], seed: u32| {
    mcplint_fuzz::cross_over(first, second, out, seed)
});
