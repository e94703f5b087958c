//! What compilers make of ordinary source comes back short, and the same.

use reloom::{Language, Verdict};

use crate::{decompile, ptx_of, support};

/// The answers from PTX and from a cubin, each of which builds to the same kernel again.
fn answers(source: &str) -> [String; 2] {
    let ptx = ptx_of(source, "sm_80");
    let cubin = reloom_toolchain::assemble_ptx(ptx.as_bytes(), "sm_80").unwrap();
    [support::read("input.ptx", ptx.as_bytes()), support::read("input.cubin", &cubin)].map(|input| {
        let answer = decompile(&input, Language::Cuda).units.remove(0).source;
        let rebuilt = support::read("answer.ptx", ptx_of(&answer, "sm_80").as_bytes());
        let verdict = reloom::check(&input[0], &rebuilt[0], &Default::default()).unwrap();
        assert!(matches!(verdict, Verdict::Same(_)), "{verdict}\n{answer}");
        answer
    })
}

#[test]
fn many_exits_do_not_nest() {
    let step = |at: u32| format!("y[t + {at}] = x[{}]; if (x[t + {at}] == {at}) break;\n", at * at % 7);
    let steps: String = (0..48).map(step).collect();
    let source = format!(
        "__global__ void search(const int* x, volatile int* y) {{
           int t = threadIdx.x * 64;
           do {{ {steps} }} while (false);
           for (int i = 0; i < x[0] % 4; ++i) y[t + 50] += i;
         }}"
    );
    for answer in answers(&source) {
        let depth = answer.lines().map(|line| (line.len() - line.trim_start().len()) / 2).max().unwrap();
        assert!(depth < 8 && !answer.contains("goto"), "{answer}");
    }
}

#[test]
fn a_shifted_bfloat_is_a_conversion() {
    let source = "__global__ void widen(const unsigned short* x, float* y) {
        y[threadIdx.x] = __uint_as_float((unsigned)x[threadIdx.x] << 16) + 1.0f;
    }";
    for answer in answers(source) {
        assert!(answer.contains("bfloat16") && !answer.contains("<< 16") && !answer.contains("65536"), "{answer}");
    }
}

#[test]
fn a_local_array_is_indexed_by_its_elements() {
    let source = "__global__ void sort(int* x, int n) {
        int own[24];
        for (int i = 0; i < n; ++i) own[i] = x[threadIdx.x * 24 + i];
        #pragma unroll 1
        for (int i = 1; i < n; ++i) if (own[i - 1] > own[i]) own[i] += own[i - 1];
        for (int i = 0; i < n; ++i) x[threadIdx.x * 24 + i] = own[i];
    }";
    for answer in answers(source) {
        assert!(answer.contains("[24]") && !answer.contains("char*"), "{answer}");
    }
}

#[test]
fn data_that_is_checked_before_it_is_an_index_may_wrap() {
    let source = "__global__ void probe(const unsigned* keys, const int* x, int* y, unsigned a, unsigned c, int n) {
        int slot = keys[threadIdx.x] * a + c;
        if (slot >= 0 && slot < n) y[threadIdx.x] = x[slot];
    }";
    for answer in answers(source) {
        let index = answer.split_once("= input1[").unwrap().1;
        assert!(!index.contains('*') || index.starts_with("(int)("), "{answer}");
    }
}

#[test]
fn a_loop_with_a_result_of_its_own_is_no_copy_of_the_next() {
    let source = "__global__ void two(const unsigned* __restrict__ in, short* x, unsigned long long* y, int n) {
        int t = threadIdx.x, trips = 0;
        unsigned sum = 1;
        while (n != 128 && ++trips < 15) sum += in[t + 1] ^ 1;
        for (unsigned i = t % 8; i < 11; i += 3) x[t] -= 1;
        y[t] = sum;
    }";
    for answer in answers(source) {
        assert!(answer.contains("128"), "{answer}");
    }
}

#[test]
fn a_remainder_may_count_in_64_bits() {
    let source = "__global__ void count(const int* in, long long* x, double* y, int n) {
        long long* own = x + threadIdx.x * 8 + (in[threadIdx.x] & 3);
        float sum = 1;
        for (long long i = 0; i < n; ++i) {
            own[1] = 1;
            sum += in[threadIdx.x + 2] ^ 2;
        }
        y[threadIdx.x] = sum;
    }";
    let input = support::read("input.ptx", ptx_of(source, "sm_80").as_bytes());
    let answer = decompile(&input, Language::Cuda).units.remove(0).source;
    assert_eq!(answer.matches("for (").count(), 1, "{answer}");
}

#[test]
fn a_maximum_that_flushes_is_one_instruction() {
    let source = r#"__global__ void largest(const float* x, float* y) {
        asm("max.ftz.f32 %0, %1, %2;" : "=f"(y[threadIdx.x]) : "f"(x[threadIdx.x]), "f"(x[threadIdx.x + 1024]));
    }"#;
    for answer in answers(source) {
        assert!(answer.contains("max_ftz_f32(input") && !answer.contains("flush_f32"), "{answer}");
    }
}
