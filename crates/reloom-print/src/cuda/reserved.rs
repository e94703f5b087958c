//! The names that a variable may not have.

use std::sync::LazyLock;

use rustc_hash::FxHashSet;

const KEYWORDS: &str = "alignas alignof and and_eq asm auto bitand bitor bool break case catch char char8_t char16_t \
    char32_t class co_await co_return co_yield compl concept const const_cast consteval constexpr constinit continue \
    decltype default delete do double dynamic_cast else enum explicit export extern false float for friend goto if \
    inline int long mutable namespace new noexcept not not_eq nullptr operator or or_eq private protected public \
    register reinterpret_cast requires return short signed sizeof static static_assert static_cast struct switch \
    template this thread_local throw true try typedef typeid typename typeof union unsigned using virtual void volatile \
    wchar_t while xor xor_eq";

/// Macros of the standard headers, and what printed code itself calls or names.
const LIBRARY: &str = "BUFSIZ EOF INFINITY NAN NULL abs assert blockDim blockIdx dim3 errno free gridDim half half2 \
    isnan linux llabs llmax llmin main malloc max min printf size_t std stderr stdin stdout threadIdx ullmax ullmin \
    umax umin unix warpSize";

/// Each also has a form that ends in `f`.
const MATHEMATICS: &str = "acos asin atan atan2 cbrt ceil copysign cos cosh erf erfc exp exp10 exp2 expm1 fabs floor \
    fma fmax fmin fmod log log10 log1p log2 pow rint round rsqrt sin sinh sqrt tan tanh trunc";

/// These matter only at file scope, where a variable cannot hide them. Most have a form that ends in `f`.
const UNCALLED: &str = "acosh asinh atanh clock clock64 cospi cyl_bessel_i0 cyl_bessel_i1 div erfcinv erfcx erfinv \
    exit fdim fdivide frexp gamma hypot ilogb index isfinite isinf j0 j1 jn labs ldexp lgamma llrint llround logb lrint \
    lround memcpy memset modf nan nearbyint nextafter norm norm3d norm4d normcdf normcdfinv rand random rcbrt remainder \
    remove remquo rhypot rnorm rnorm3d rnorm4d scalbln scalbn select signal signbit sincos sincospi sinpi tgamma time y0 \
    y1 yn";

const VECTOR_STEMS: &str = "char uchar short ushort int uint long ulong longlong ulonglong float double";

static RESERVED: LazyLock<FxHashSet<String>> = LazyLock::new(|| {
    let mathematics = MATHEMATICS.split(' ').flat_map(|name| [name.to_owned(), format!("{name}f")]);
    let vectors = VECTOR_STEMS.split(' ').flat_map(|stem| (1..=4).map(move |lanes| format!("{stem}{lanes}")));
    let vectors = vectors.flat_map(|name| [format!("make_{name}"), name]);
    KEYWORDS.split(' ').chain(LIBRARY.split(' ')).map(str::to_owned).chain(mathematics).chain(vectors).collect()
});

pub fn is_reserved(name: &str) -> bool {
    let is_atomic = name.strip_prefix("atomic").is_some_and(|rest| rest.starts_with(char::is_uppercase));
    let is_limit = ["INT_", "UINT_", "FLT_", "DBL_", "M_"].iter().any(|prefix| name.starts_with(prefix));
    // No macro or function has the underscore that the namer adds.
    ((is_atomic || is_limit) && !name.trim_end_matches(|it: char| it.is_ascii_digit()).ends_with('_'))
        || RESERVED.contains(name)
}

pub fn is_taken_at_file_scope(name: &str) -> bool {
    UNCALLED.split(' ').any(|taken| name.strip_prefix(taken).is_some_and(|rest| matches!(rest, "" | "f")))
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
