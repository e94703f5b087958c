//! The toolkit's maths functions come back by name, from PTX and from cubins, and nothing else does.

#[path = "../support/input.rs"]
mod input;
#[path = "../support/nvcc.rs"]
mod nvcc;

use std::fs;
use std::path::Path;
use std::sync::LazyLock;

use reloom::{DecompileOptions, Decompiled, Form, Kernel, Verdict};

/// nvcc has one optimiser for architectures before sm_100 and another from there on.
const ARCHITECTURES: [&str; 2] = ["sm_90", "sm_120"];

fn ptx(architecture: &str) -> String {
    fs::read_to_string(nvcc::ptx_file(Path::new("kernels.cu"), include_str!("kernels.cu"), architecture)).unwrap()
}

static BUILDS: LazyLock<Vec<Vec<Kernel>>> = LazyLock::new(|| {
    let both = |architecture: &str| {
        let ptx = ptx(architecture);
        let cubin = reloom_toolchain::assemble_ptx(ptx.as_bytes(), architecture).unwrap();
        [input::read("kernels.ptx", ptx.as_bytes()), input::read("kernels.cubin", &cubin)]
    };
    ARCHITECTURES.into_iter().flat_map(both).collect()
});

fn decompile(kernels: &[Kernel], name: &str, options: &DecompileOptions) -> Decompiled {
    let kernel = kernels.iter().find(|it| it.name() == name).unwrap_or_else(|| panic!("there is no kernel `{name}`"));
    let decompiled = reloom::decompile(std::slice::from_ref(kernel), options).unwrap();
    let report = &decompiled.reports[0];
    assert!(report.error.is_none(), "{name}: {:?}", report.error);
    assert!(!options.check || matches!(report.verdict, Some(Verdict::Same(_))), "{name}: {:?}", report.verdict);
    decompiled
}

fn checked() -> DecompileOptions {
    let mut options = DecompileOptions::default();
    options.check = true;
    options
}

fn source(kernels: &[Kernel], name: &str, options: &DecompileOptions) -> String {
    decompile(kernels, name, options).units.remove(0).source
}

/// Nothing else of any body is left: no bits of floats, no table, no local array and no function.
#[track_caller]
fn calls_only(name: &str, calls: &[&str], options: &DecompileOptions) {
    for kernels in BUILDS.iter() {
        let source = source(kernels, name, options);
        let advice = "if the toolkit or a reader is new, run `cargo xtask catalogue`";
        calls.iter().for_each(|call| assert!(source.contains(call), "no `{call}`; {advice}\n{source}"));
        for trace in ["_as_", "fma", "local", "__cudart", "__internal", "_variant"] {
            assert!(!source.contains(trace), "`{trace}` in {source}");
        }
    }
}

#[test]
fn the_installed_toolkits_functions_are_in_the_catalogue() {
    let names = "exp exp2 exp10 expm1 log log2 log10 log1p sin cos tan asin acos atan sinh cosh tanh erf erfc pow fmod \
        cbrt rcbrt asinh acosh atanh sinpi cospi lgamma erfinv erfcinv erfcx normcdf normcdfinv remainder";
    for name in names.split(' ') {
        calls_only(&format!("{name}_single"), &[&format!(" {name}f(input0[")], &Default::default());
        calls_only(&format!("{name}_double"), &[&format!(" {name}(input0[")], &Default::default());
    }
    calls_only("atan2_single", &[" atan2f(input0["], &Default::default());
    // These do not show the order of their arguments.
    for name in ["hypot", "rhypot"] {
        calls_only(&format!("{name}_single"), &[&format!(" {name}f(input")], &Default::default());
        calls_only(&format!("{name}_double"), &[&format!(" {name}(input")], &Default::default());
    }
    calls_only("tgamma_single", &[" tgammaf(input0["], &Default::default());
    assert!(source(&BUILDS[0], "tgamma_double", &Default::default()).contains(" tgamma(input0["));
    // In machine code its division is not restored, and hides the arguments.
    for kernels in BUILDS.iter().filter(|it| it[0].form() == Form::Ptx) {
        assert!(source(kernels, "atan2_double", &Default::default()).contains(" atan2(input0["));
    }
}

#[test]
fn a_body_is_found_whatever_is_folded_into_its_edges() {
    calls_only("negated", &["logf(-input0[", "expf(-input1["], &checked());
    calls_only("of_a_product", &["exp(input"], &checked());
    calls_only("of_a_square", &["pow("], &checked());
    calls_only("listed_exponent", &["powf(input0[", "3.0f)"], &checked());
    calls_only("of_a_sum", &["cbrtf(input0["], &checked());
    calls_only("of_a_difference", &["erfcxf(input"], &checked());
    calls_only("divided_length", &["hypot(", ") / input"], &checked());
}

#[test]
fn a_power_may_have_any_moderate_constant_exponent() {
    calls_only("other_exponent", &["powf(input0[", ", 1.7f)"], &checked());
    calls_only("odd_exponent", &["powf(input0[", ", 9.0f)"], &checked());
    calls_only("negative_exponent", &["pow(", ", -0.3)"], &checked());
}

#[test]
fn the_special_cases_of_a_power_must_be_those_of_its_exponent() {
    // This optimiser folds every test of the exponent, so 1.7 leaves a NaN for a negative base, and 9 leaves its sign.
    let original = ptx(ARCHITECTURES[1]);
    for (name, exponent) in [("other_exponent", "0f3FD9999A"), ("odd_exponent", "0f41100000")] {
        let of_eight = original.replace(exponent, "0f41000000");
        let source = source(&input::read("edited.ptx", of_eight.as_bytes()), name, &checked());
        assert!(source.contains("8.0f") && !source.contains("powf("), "{source}");
    }
}

#[test]
fn a_part_of_a_function_does_not_get_its_name() {
    for kernels in BUILDS.iter() {
        let length = source(kernels, "finite_length", &checked());
        assert!(length.contains("hypotf_variant(") && !length.contains("hypotf("), "{length}");
        let inverse = source(kernels, "textbook", &checked());
        assert!(inverse.contains("log1pf(") && !inverse.contains("atanh"), "{inverse}");
    }
}

#[test]
fn bodies_may_share_their_start() {
    calls_only("rotation", &["sinf(", "cosf("], &checked());
    calls_only("rotation_double", &["sin(", "cos("], &checked());
    calls_only("half_turns", &["sinpif(", "cospif("], &checked());
    calls_only("two_powers", &["= powf(", "+ powf("], &checked());
}

#[test]
fn a_body_may_be_in_a_loop_or_under_conditions() {
    // `check` may feed the output back in, and then libm's rounding grows past its tolerance.
    calls_only("in_a_loop", &["+= sinf(", "logf("], &Default::default());
    calls_only("under_conditions", &["exp(", "pow("], &checked());
    calls_only("after_a_wait", &["sinf(", "volatile", "while"], &Default::default());
}

#[test]
fn a_body_is_known_by_what_it_computes() {
    calls_only("faithful_copy", &["expf(input0["], &checked());
}

#[test]
fn a_near_miss_is_one_helper_with_its_own_code() {
    let cases = [
        ("changed_constant", "expf", "1.9259632e-8f", 1),
        ("patched_range", "expf", "3.31f", 2),
        ("large_exponent", "powf", "70.5f", 1),
    ];
    for kernels in BUILDS.iter() {
        for (name, function, own, calls) in cases {
            let source = source(kernels, name, &checked());
            let (helper, kernel) = source.split_once("__global__").unwrap();
            assert_eq!(helper.matches("_variant").count(), 1, "{source}");
            assert_eq!(kernel.matches(&format!("{function}_variant(")).count(), calls, "{source}");
            assert!(helper.contains(own) && !source.contains(&format!("{function}(")), "{source}");
        }
    }
}

/// What `name` decompiles to once the PTX is edited.
fn edited(name: &str, edit: impl Fn(&str) -> String) -> String {
    let (original, options) = (ptx(ARCHITECTURES[0]), checked());
    let changed = edit(&original);
    assert_ne!(changed, original);
    source(&input::read("edited.ptx", changed.as_bytes()), name, &options)
}

/// Changes the lowest bit of the table's first entry.
fn flip_bit(ptx: &str, table: &str) -> String {
    let start = ptx.find(table).unwrap();
    let start = start + ptx[start..].find('{').unwrap() + 1;
    let (byte, rest) = ptx[start..].split_once(',').unwrap();
    format!("{}{},{rest}", &ptx[..start], byte.trim().parse::<u8>().unwrap() ^ 1)
}

#[test]
fn a_changed_table_is_not_the_librarys() {
    // The second is read only by a function that the body calls.
    for table in ["__cudart_sin_cos_coeffs", "__cudart_i2opi_d"] {
        let source = edited("sin_double", |ptx| flip_bit(ptx, table));
        assert!(source.contains("sin_variant(") && !source.contains("sin("), "{source}");
    }
}

#[test]
fn a_table_that_the_host_may_write_is_still_read() {
    let source = edited("sin_double", |ptx| ptx.replace("__cudart_sin_cos_coeffs", "coefficients"));
    assert!(source.contains("coefficients[") && !source.contains("sin("), "{source}");
}

#[test]
fn a_called_function_counts_by_its_body() {
    let renamed = edited("pow_double", |ptx| ptx.replace("__internal_accurate_pow", "raise_power"));
    assert!(renamed.contains(" pow(input0[") && !renamed.contains("raise_power"), "{renamed}");
    let changed = edited("pow_double", |ptx| ptx.replace("0d3EB0F5FF7D2CAFE2", "0d3EB0F5FF7D2CAFE3"));
    assert!(!changed.contains(" pow("), "{changed}");
    let changed = edited("lgamma_double", |ptx| ptx.replace("0dBE71FA71D78C0EE2", "0dBE71FA71D78C0EE3"));
    assert!(!changed.contains(" lgamma("), "{changed}");
}

#[test]
fn a_reserved_name_does_not_hide_an_effect() {
    for kernels in BUILDS.iter() {
        let source = source(kernels, "reserved_name", &checked());
        assert!(source.contains("atomicAdd(") && source.contains("expf("), "{source}");
    }
}

#[test]
fn recognition_is_counted_and_can_be_turned_off() {
    let count = |options: &DecompileOptions| {
        decompile(&BUILDS[0], "rotation", options).statistics.get("library function").copied()
    };
    let (mut exact, mut skipping) = (DecompileOptions::default(), DecompileOptions::default());
    (exact.exact, skipping.skip_passes) = (true, vec!["library".into()]);
    assert_eq!([count(&Default::default()), count(&exact), count(&skipping)], [Some(2), None, None]);
}
