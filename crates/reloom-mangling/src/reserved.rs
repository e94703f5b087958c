//! The names that a variable or a struct may not have beside CUDA's headers.

use std::sync::LazyLock;

use rustc_hash::FxHashSet;

const KEYWORDS: &str = "alignas alignof and and_eq asm auto bitand bitor bool break case catch char char8_t char16_t \
    char32_t class co_await co_return co_yield compl concept const const_cast consteval constexpr constinit continue \
    decltype default delete do double dynamic_cast else enum explicit export extern false float for friend goto if \
    inline int long mutable namespace new noexcept not not_eq nullptr operator or or_eq private protected public \
    register reinterpret_cast requires return short signed sizeof static static_assert static_cast struct switch \
    template this thread_local throw true try typedef typeid typename typeof union unsigned using virtual void volatile \
    wchar_t while xor xor_eq";

/// The macros without parameters that `nvcc -E -Xcompiler -dM` lists, but for those with these prefixes or `_`.
const MACROS: &str = include_str!("macros.txt");
const MACRO_PREFIXES: [&str; 8] = ["INT_", "UINT_", "FLT_", "DBL_", "M_", "NV_IS_", "NV_HAS_", "NV_PROVIDES_"];
/// CUDA's headers define types whose names start so.
const TYPE_PREFIXES: [&str; 4] = ["_", "cuda", "CU", "FILE"];

/// Other macros, and what printed code itself calls or names.
const LIBRARY: &str = "NV_ANY_TARGET NV_NO_TARGET abs assert blockDim blockIdx dim3 errno free gridDim half half2 \
    isnan linux llabs llmax llmin main malloc max min printf size_t std stderr stdin stdout threadIdx ullmax ullmin \
    umax umin unix warpSize";

/// Each also has a form that ends in `f`.
const MATHEMATICS: &str = "acos acosh asin asinh atan atan2 atanh cbrt ceil copysign cos cosh cospi erf erfc erfcinv \
    erfcx erfinv exp exp10 exp2 expm1 fabs floor fma fmax fmin fmod hypot lgamma log log10 log1p log2 normcdf \
    normcdfinv pow rcbrt remainder rhypot rint round rsqrt sin sinh sinpi sqrt tan tanh tgamma trunc";

/// What the headers that nvcc includes declare or define at file scope, with glibc 2.36: each name for which
/// `__device__ char NAME[3];` fails. Those that start with `cuda`, a capital or `_` are left out.
const DECLARED: &str = include_str!("declared.txt");
/// So are those that are another with one of these.
const SUFFIXES: [&str; 5] = ["f32", "f64", "f128", "f32x", "f64x"];

const VECTOR_STEMS: &str = "char uchar short ushort int uint long ulong longlong ulonglong float double";

static RESERVED: LazyLock<FxHashSet<String>> = LazyLock::new(|| {
    let mathematics = MATHEMATICS.split(' ').flat_map(|name| [name.to_owned(), format!("{name}f")]);
    let vectors = VECTOR_STEMS.split(' ').flat_map(|stem| (1..=4).map(move |lanes| format!("{stem}{lanes}")));
    let vectors = vectors.flat_map(|name| [format!("make_{name}"), name]);
    [KEYWORDS, LIBRARY, MACROS]
        .into_iter()
        .flat_map(str::split_whitespace)
        .map(str::to_owned)
        .chain(mathematics)
        .chain(vectors)
        .collect()
});

/// Whether not even a local variable may have the name.
pub fn is_reserved(name: &str) -> bool {
    let is_macro = |name: &str| {
        let has_prefix = MACRO_PREFIXES.iter().any(|prefix| name.starts_with(prefix));
        // No macro has the underscore that the namer adds.
        has_prefix && !name.contains(char::is_lowercase) && !name.trim_end_matches(char::is_numeric).ends_with('_')
    };
    RESERVED.contains(name)
        || stems(name).any(|it| is_macro(it.trim_end_matches(['f', 'l'])))
        || name.starts_with("atomic") && is_taken_at_file_scope(name)
}

pub fn is_taken_at_file_scope(name: &str) -> bool {
    static NAMES: LazyLock<FxHashSet<&str>> = LazyLock::new(|| DECLARED.split_whitespace().collect());
    stems(name).any(|stem| NAMES.contains(stem))
}

pub fn may_name_struct(name: &str) -> bool {
    let is_name = name.starts_with(|it: char| !it.is_ascii_digit())
        && name.chars().all(|it| it.is_ascii_alphanumeric() || it == '_');
    // Such as `double4_16a`.
    let is_aligned_vector = name.split_once("4_").is_some_and(|(stem, _)| VECTOR_STEMS.split(' ').any(|it| it == stem));
    is_name
        && !is_aligned_vector
        && !TYPE_PREFIXES.iter().any(|it| name.starts_with(it))
        && !is_reserved(name)
        && !is_taken_at_file_scope(name)
}

/// The name, and each that it is a variant of.
fn stems(name: &str) -> impl Iterator<Item = &str> {
    [name].into_iter().chain(SUFFIXES.iter().filter_map(move |suffix| name.strip_suffix(suffix)))
}

/// Whether the compiler's own headers may declare a function with this symbol.
pub fn is_the_compilers(symbol: &str) -> bool {
    match symbol.strip_prefix("_Z").map(|mangled| mangled.trim_start_matches(['N', 'K', 'L'])) {
        // `St` is the namespace `std`.
        Some(outermost) => {
            outermost.starts_with("St") || outermost.trim_start_matches(char::is_numeric).starts_with("__")
        }
        None => symbol.starts_with("__") || is_reserved(symbol) || is_taken_at_file_scope(symbol),
    }
}
