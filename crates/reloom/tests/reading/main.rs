//! What the output says for each thing that nvcc does, and what it must not say for a near miss.

#[path = "../support/mod.rs"]
mod support;

mod helpers;
mod names;
mod production;

use std::path::Path;
use std::sync::LazyLock;

use reloom::{DecompileOptions, Kernel, Verdict};

/// nvcc has one optimiser for architectures before sm_100 and another from there on.
static BUILDS: LazyLock<[Vec<Kernel>; 2]> = LazyLock::new(|| {
    ["sm_80", "sm_120"].map(|it| support::build(Path::new("idioms.cu"), include_str!("idioms.cu"), it))
});

/// The kernel's source, on one line, from each build. No answer may differ from its input.
fn answers(name: &str, options: &DecompileOptions) -> Vec<String> {
    let answer = |kernels: &Vec<Kernel>| {
        let kernel =
            kernels.iter().find(|it| it.name() == name).unwrap_or_else(|| panic!("there is no kernel `{name}`"));
        let decompiled = reloom::decompile(std::slice::from_ref(kernel), options).unwrap();
        let report = &decompiled.reports[0];
        assert!(
            report.error.is_none() && !matches!(report.verdict, Some(Verdict::Different(_))),
            "{name}: {:?}",
            report.error
        );
        decompiled.units[0].source.split_whitespace().collect::<Vec<_>>().join(" ")
    };
    BUILDS.iter().map(answer).collect()
}

#[track_caller]
fn reads(name: &str, present: &[&str], absent: &[&str]) {
    let mut options = DecompileOptions::default();
    options.check = true;
    for source in answers(name, &options) {
        present.iter().for_each(|text| assert!(source.contains(text), "no `{text}` in {source}"));
        absent.iter().for_each(|text| assert!(!source.contains(text), "`{text}` in {source}"));
    }
}

#[test]
fn magic_multiplies_are_divisions() {
    reads("signed_division", &[" / 7", " % 10"], &["mulhi"]);
    reads("unsigned_division", &[" / 9"], &["mulhi", ">>"]);
    reads("wide_division", &[" / 1000"], &["mul64hi"]);
    reads("inexact_magic", &[">> "], &[" / "]);
}

#[test]
fn the_short_division_bypass_goes() {
    reads("bypass", &[" / "], &["?", "if"]);
    reads("narrower_bypass", &["?"], &[]);
}

#[test]
fn only_whole_rotations_are_rotations() {
    reads("rotation", &["rotate_left("], &[">>"]);
    reads("gapped_rotation", &[">> 26"], &["__funnelshift"]);
}

#[test]
fn a_condition_that_went_through_a_float_is_tested_directly() {
    reads("float_flag", &["if (input0[threadIdx.x] > 0.0f)"], &["__float_as_int"]);
}

#[test]
fn indices_read_as_digits() {
    reads("digits", &["input0[blockIdx.x / 7 * 98 + threadIdx.x % 14]"], &[]);
    reads("nibbles", &[" & 15]"], &["<<"]);
}

#[test]
fn library_functions_go_by_name() {
    let names =
        "exp exp2 log log2 log10 log1p expm1 sin cos tan asin acos atan sinh cosh tanh erf round pow atan2 fmod";
    for name in names.split(' ') {
        for (kernel, function) in
            [(format!("{name}_single"), format!("{name}f")), (format!("{name}_double"), name.into())]
        {
            for source in answers(&kernel, &DecompileOptions::default()) {
                assert!(source.contains(&format!(" = {function}(input0[x]")) && source.len() < 300, "{source}");
            }
        }
    }
    reads("cube", &[" = powf(input0[x], 3.0f);"], &[]);
    reads("square", &[" = pow(input0[x], 2.0);"], &[]);
    reads("sigmoid", &["1.0f / (", "expf(-input0[x])"], &["fma"]);
    reads("fast_exp", &["__expf(input0[x])"], &[]);
}

#[test]
fn what_only_resembles_a_library_function_stays() {
    reads("patched_exp", &["expf(", "3.125f"], &[]);
    reads("own_exp", &["0.3435f"], &["expf("]);
    reads("other_base", &["exp2f(", "1.4427f"], &["__expf"]);
    reads("biased_round", &["0.4f"], &["roundf"]);
}

#[test]
fn exact_output_takes_no_liberty() {
    let mut options = DecompileOptions::default();
    (options.exact, options.check) = (true, true);
    for source in answers("sigmoid", &options) {
        assert!(source.contains("fmaf(") && !source.contains("expf("), "{source}");
    }
}

#[test]
fn a_rounding_error_keeps_its_fma() {
    reads("rounding_error", &["fmaf(", "__fmul_rn("], &[]);
}

#[test]
fn a_loop_and_its_remainder_are_one_loop() {
    reads("dot", &["for (int i = 0; i < n; ++i) sum += "], &["& 3", "if"]);
    reads("fill_tile", &["for (int i = threadIdx.x; i < 512; i += 128)"], &["if", "max("]);
    reads("partial_tile", &["for (int i = threadIdx.x; i < n; i += 256)"], &["% 4", "while"]);
    reads("hash_bytes", &["i < n; ++i)", "* 0x100000001b3"], &["& 3", "mulhi"]);
}

#[test]
fn a_strided_loop_between_loaded_bounds_is_one_loop() {
    reads("sparse_row", &["i += 32)"], &["max(", "while", "pointer"]);
}

#[test]
fn unrelated_constants_make_no_loop() {
    reads("salted", &["0x47b6137b", "0x44974d91"], &["for ("]);
}

#[test]
fn a_main_loop_that_differs_from_its_remainder_stays() {
    reads("lopsided_dot", &["& 3"], &[]);
    reads("choosy_sum", &["& 3", "123456"], &[]);
    reads("eager_copy", &["& 1"], &[]);
}

#[test]
fn a_rare_choice_between_an_unrolled_loop_and_the_rest_keeps_them_apart() {
    for rest in ["remainder", "plain_loop"] {
        let uninterrupted = answers(&format!("never_{rest}"), &DecompileOptions::default());
        assert_eq!(uninterrupted[0].matches("sum += ").count(), 1, "{}", uninterrupted[0]);
        for name in ["one_size", "one_count", "one_bit"] {
            for source in answers(&format!("{name}_{rest}"), &DecompileOptions::default()) {
                let (before, after) = source.split_once("1.0f").unwrap();
                assert!(before.contains("input0[") && after.contains("input0["), "{source}");
            }
        }
    }
}

#[test]
fn an_unsigned_parameter_stays_unsigned_when_widened() {
    reads("wide_limit", &["(unsigned)n0"], &[]);
}

#[test]
fn steps_that_pass_their_state_on_are_loops() {
    reads("shuffle_bits", &["i < 6;"], &[]);
    reads("warp_argmax", &["for (int stride = 16; stride > 0; stride >>= 1) {"], &[", 8)", ", 1)"]);
}

#[test]
fn a_register_tile_has_its_dimensions() {
    reads("outer_product", &["float sum[2][3] = {};", "sum[i][j]"], &[]);
}

#[test]
fn copies_may_divide_a_block_id() {
    reads("regroup", &["i < 8;", " / 7 * 9"], &["mulhi"]);
}

#[test]
fn a_shuffle_reduction_halves_its_stride() {
    let rolled = "for (int stride = 16; stride > 0; stride >>= 1) sum += __shfl_down_sync(0xffffffff, sum, stride);";
    reads("warp_sum", &[rolled], &[]);
}

#[test]
fn a_cooperative_copy_has_its_tail_and_padding() {
    reads("padded_copy", &["i < 11;", "i * 96 + ", " < 1000)", " % 10", " : 0"], &["short"]);
}

#[test]
fn a_copy_that_differs_stays_out_of_the_loop() {
    reads("odd_one_out", &["i < 11;", "* 5.0f", "* 3.0f"], &[]);
}

#[test]
fn rerolling_can_be_turned_off() {
    let mut options = DecompileOptions::default();
    options.no_reroll = true;
    answers("warp_sum", &options).iter().for_each(|source| assert_eq!(source.matches("__shfl_down_sync").count(), 5));
}

#[test]
fn structs_have_fields() {
    let record = "struct Particle { float field0, field1; int field2; };";
    reads("advance", &[record, "advance(Particle* output0, float scalar)", "output0[x].field2 = 0;"], &["extern"]);
    reads("apply", &["float* field0; int* field1;", "params.field1[x] = ", "params.field0[x]"], &["*)"]);
}

#[test]
fn a_word_that_may_have_its_top_bit_set_stays_unsigned() {
    reads("low_word_carry", &["(unsigned)(threadIdx.x / n)"], &["(int)("]);
    reads("repeat", &[" % n1]"], &["(int)("]);
}

#[test]
fn what_is_left_of_a_long_array_is_found_without_overflow() {
    reads("last_tile", &["(int)((unsigned)n - "], &["< (int)n"]);
}

#[test]
fn control_flow_needs_no_goto() {
    reads("dispatch", &["switch (", "case 5:"], &["goto"]);
    reads("search", &["for (int "], &["goto"]);
}

#[test]
fn halves_computed_alike_are_packed() {
    reads("packed", &["= __hfma2("], &["ushort"]);
    reads("unlike_halves", &["__hadd(", "__hmul("], &["__hadd2", "__hmul2"]);
}

#[test]
fn a_loop_before_another_is_not_taken_for_its_faster_copy() {
    reads("two_loops", &[" += ", " ^= "], &[]);
}

#[test]
fn a_shift_that_cuts_out_a_field_of_an_index_may_overflow() {
    reads("signed_field", &[">> 25"], &["/ 2"]);
}

#[test]
fn a_parameter_whose_address_is_taken_stays_where_it_is() {
    reads("parameter_by_address", &["(const __grid_constant__ Lookup "], &[]);
    reads("parameter_by_value", &["(Lookup "], &["__grid_constant__"]);
}

#[test]
fn a_table_is_indexed_under_its_own_mask() {
    reads("hashed", &["] & 0x1ff]", " + 3) & 0xff]"], &[">>", "<<", " / "]);
    reads("coded_nibbles", &["for (", " & 15]"], &[">> 2)"]);
    reads("torus", &["* 256 + "], &["__byte_perm"]);
}

#[test]
fn two_signs_are_tested_apart() {
    reads("corner", &[">= 0 && "], &[" | "]);
}

#[test]
fn no_part_of_an_index_is_larger_than_the_whole() {
    reads("last_column", &["n - 1"], &["+ 1) * n - 1"]);
}

#[test]
fn a_static_function_has_its_own_name() {
    reads("calls_static", &["static __device__ __noinline__ int squared(", "= squared("], &["_ZN"]);
}

#[test]
fn three_weighted_bytes_are_a_sum() {
    reads("grey", &["* 77", "* 150", "* 29"], &["__dp4a", "__byte_perm"]);
}

#[test]
fn a_loop_of_two_steps_counts() {
    reads("two_steps", &["i < 2; ++i)"], &["while"]);
}

/// The products come back last first, so the index is `... - i * 275 + 825`.
#[test]
fn an_index_with_a_negative_part_survives_nvcc() {
    let source = "__global__ void __launch_bounds__(7) weigh(signed char* __restrict__ in, signed char* __restrict__ by, int* out) {
      int block = blockIdx.x, sum = 0;
      for (int i = 0; i < 4; ++i)
        sum += in[block / 12 * 1100 + i * 275 + block / 4 % 3 * 110 + block % 4 * 14 + (int)threadIdx.x * 2] * by[i];
      out[block * 7 + threadIdx.x] = sum / 29;
    }";
    let build = |source: &str| support::build(Path::new("weigh.cu"), source, "sm_80");
    let input = build(source);
    let answer = reloom::decompile(&input, &Default::default()).unwrap().units.remove(0).source;
    let verdict = reloom::check(&input[0], &build(&answer)[0], &Default::default()).unwrap();
    assert!(answer.contains("- i * 275") && matches!(verdict, Verdict::Same(_)), "{verdict}\n{answer}");
}
