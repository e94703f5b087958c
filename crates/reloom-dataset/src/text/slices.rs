//! Cuts a CUDA file down to some kernels and what they need.
//!
//! This goes by tokens and can be misled, by macros above all. So the caller builds each slice to see that it stands.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::outline::{self, Item, Kind};
use super::{cuda, headers, libraries};

/// A file's top-level declarations and directives, without the comments between them.
pub struct Outline<'a>(Vec<Item<'a>>);

/// How much of what may be needless to keep.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Keep {
    /// Only what device code is seen to use.
    Least,
    /// Also every directive, and whatever is hard to read.
    Doubtful,
}

impl<'a> Outline<'a> {
    pub fn of(source: &'a str) -> Self {
        Self(outline::items(source))
    }

    pub fn whole(&self) -> String {
        join(self.0.iter().map(|it| it.text))
    }

    /// The kernels' names have any namespaces and template arguments.
    pub fn slice(&self, kernels: &[String], keep: Keep) -> String {
        let instance = |(number, name): (usize, &String)| {
            let number = if number == 0 { String::new() } else { number.to_string() };
            format!("auto instance{number} = &{};", name.replace("(anonymous namespace)::", ""))
        };
        let instances: Vec<String> = kernels.iter().filter(|it| it.contains('<')).enumerate().map(instance).collect();
        let wanted: Vec<&str> = kernels.iter().map(|it| plain_name(it)).collect();
        let roots = instances.iter().flat_map(|it| cuda::tokens_with_macros(it)).chain(wanted.iter().copied());
        let (kept, mentioned) = self.needed(roots.collect(), &wanted, keep);
        let mut includes = Vec::new();
        if keep == Keep::Least {
            let given = self.0.iter().filter(|it| it.kind == Kind::Include).filter_map(|it| headers::included(it.text));
            let declared = kept.iter().flat_map(|it| &it.names).copied().collect();
            includes = libraries::includes(&mentioned, &declared, &given.map(|(name, _)| name).collect::<Vec<_>>());
        }
        let [includes, instances] = [&includes, &instances].map(|it| it.iter().map(String::as_str));
        join(includes.chain(kept.iter().map(|it| it.text)).chain(instances))
    }

    /// Whether the kernel is written here, and not in a library.
    pub fn has(&self, kernel: &str) -> bool {
        // A macro may paste the name together, but a library's kernels are in namespaces.
        !kernel.split('<').next().unwrap_or(kernel).contains("::")
            || self.0.iter().any(|it| it.mentions.contains(&plain_name(kernel)))
    }

    /// Names cannot tell which of these is called.
    fn is_overload(&self, item: &Item) -> bool {
        let is_namesake = |other: &&Item| other.kind == Kind::Function && other.names == item.names;
        let is_overloaded = item.kind == Kind::Function && self.0.iter().filter(is_namesake).count() > 1;
        (item.kind == Kind::Operator || is_overloaded) && item.mentions.contains(&"{")
    }

    pub fn has_overloads(&self) -> bool {
        self.0.iter().any(|it| self.is_overload(it))
    }

    /// The whole, less the overloads that have none of these lines of it.
    pub fn without_idle_overloads(&self, used: &BTreeSet<usize>) -> String {
        let (whole, mut rest, mut line) = (self.whole(), 0, 1);
        let mut is_kept = |item: &&Item| {
            let start = rest + whole[rest..].find(item.text).unwrap_or(0);
            let first = line + whole[rest..start].matches('\n').count();
            (rest, line) = (start + item.text.len(), first + item.text.matches('\n').count());
            !self.is_overload(item) || used.range(first..=line).next().is_some()
        };
        join(self.0.iter().filter(&mut is_kept).map(|it| it.text))
    }

    /// What other code needs of this file, but for includes.
    pub fn needed_by(&self, code: &str) -> String {
        let (kept, _) = self.needed(cuda::tokens_with_macros(code).into_iter().collect(), &[], Keep::Least);
        join(kept.iter().map(|it| it.text))
    }

    /// The items that `mentioned` leads to, in order, and every token that they have.
    fn needed<'b>(
        &'b self,
        mut mentioned: HashSet<&'b str>,
        kernels: &[&str],
        keep: Keep,
    ) -> (Vec<&'b Item<'a>>, HashSet<&'b str>) {
        let mut overloads: HashMap<&str, usize> = HashMap::new();
        self.0.iter().flat_map(|it| &it.names).for_each(|name| *overloads.entry(name).or_default() += 1);
        let types: HashSet<&str> =
            self.0.iter().filter(|it| it.kind == Kind::Type).flat_map(|it| &it.names).copied().collect();
        let is_needed = |item: &Item, mentioned: &HashSet<&str>| {
            let is_named = item.names.iter().any(|it| mentioned.contains(it));
            // An overload on a type that nothing has is never called.
            let is_in_play = |ty: &str| mentioned.contains(ty) || mentioned.contains(format!("make_{ty}").as_str());
            match item.kind {
                Kind::Kernel => item.names.iter().any(|it| kernels.contains(it)),
                Kind::Instantiation => false,
                Kind::Open | Kind::Close => true,
                Kind::Type | Kind::Function | Kind::Variable | Kind::Host if keep == Keep::Doubtful => is_named,
                _ if keep == Keep::Doubtful => true,
                Kind::Operator => {
                    is_named && item.head().filter(|it| is_vector(it) || types.contains(it)).all(is_in_play)
                }
                Kind::Function if is_named && overloads[item.names[0]] > 1 => {
                    item.head().skip_while(|&it| it != "(").filter(|it| is_vector(it)).all(is_in_play)
                }
                Kind::Macro => is_named || (item.names == ["NDEBUG"] && mentioned.contains("assert")),
                Kind::Type | Kind::Function | Kind::Variable => is_named,
                Kind::UsingNamespace => item.names != ["std"],
                Kind::Directive => item.text.contains("pack"),
                Kind::Include | Kind::Host | Kind::Unclear => false,
            }
        };
        let mut are_kept = vec![false; self.0.len()];
        // A declaration comes before its uses, so going backwards finds nearly all in one round.
        let mut has_grown = true;
        while std::mem::take(&mut has_grown) {
            for (item, is_kept) in self.0.iter().zip(&mut are_kept).rev() {
                if !*is_kept && is_needed(item, &mentioned) {
                    (*is_kept, has_grown) = (true, true);
                    mentioned.extend(item.mentions.iter().filter(|_| item.kind != Kind::Open));
                }
            }
        }
        let mut kept: Vec<&Item> = Vec::new();
        for (item, _) in self.0.iter().zip(are_kept).filter(|&(_, is_kept)| is_kept) {
            let is_empty = |it: &mut &Item| it.kind == Kind::Open && !it.names.iter().any(|it| mentioned.contains(it));
            let is_repeated = item.kind == Kind::Type && kept.last().is_some_and(|it| it.mentions == item.mentions);
            if is_repeated {
                continue;
            }
            if item.kind != Kind::Close || kept.pop_if(is_empty).is_none() {
                kept.push(item);
            }
        }
        (kept, mentioned)
    }
}

/// Without namespaces and template arguments.
pub fn plain_name(name: &str) -> &str {
    name.split('<').next().and_then(|it| it.rsplit("::").next()).unwrap_or(name)
}

pub(super) fn is_vector(word: &str) -> bool {
    let element = word.strip_suffix(['1', '2', '3', '4']).map(|it| it.trim_start_matches('u'));
    matches!(element, Some("char" | "short" | "int" | "long" | "longlong" | "float" | "double"))
}

fn join<'a>(declarations: impl Iterator<Item = &'a str>) -> String {
    let (mut text, mut was_long) = (String::new(), false);
    for declaration in declarations {
        let is_long = declaration.contains('\n');
        if !text.is_empty() && (is_long || was_long) {
            text.push('\n');
        }
        text.extend([declaration, "\n"]);
        was_long = is_long;
    }
    text
}

#[cfg(test)]
mod tests {
    use super::{Keep, Outline};

    /// The lines that end in `//` are the ones that `wanted` needs.
    #[track_caller]
    fn assert_keeps(source: &str) {
        let kept: String = source.lines().filter_map(|it| it.strip_suffix(" //")).map(|it| format!("{it}\n")).collect();
        assert_eq!(Outline::of(source).slice(&["wanted".into()], Keep::Least).replace(" //", ""), kept);
    }

    #[test]
    fn keeps_what_the_kernel_needs() {
        assert_keeps(
            r#"// A licence.
#include <vector>
#include <stdint.h> //
#define TWICE(x) twice(x) //
#define CHECK(x) report(x)
using namespace std;
struct __align__(8) Pair { uint8_t a, b; }; //
struct Unused { int a; };
__constant__ int table[2] = {1, 2}; //
namespace detail { //
template <class T, int N = 2> __device__ T twice(T x) { return N * x; } //
__device__ int spare() { return '}'; }
} //
namespace empty {
void report(int) { puts("}"); }
}
int sum = 0;
__global__ void other(int* p) { *p = detail::spare(); }
extern "C" __global__ void __launch_bounds__(32) wanted(Pair* p) { int other = table[0], sum; p->a = detail::TWICE(other); } //
int main() { wanted<<<1, 1>>>(0); }
"#,
        );
    }

    #[test]
    fn knows_aliases_enumerations_and_overloads() {
        assert_keeps(
            "#include <cooperative_groups.h> //
namespace cg = cooperative_groups; //
typedef unsigned word, *words; //
typedef struct { int a; } Spare;
using real = float; //
enum Unused { A, B };
enum { LOW = 1, HIGH = 1 << 4 }; //
const int WIDTH = 4, HEIGHT = WIDTH < 2; //
__device__ float3 operator+(float3 a, real b) { return a; } //
__device__ float2 operator+(float2 a, real b) { return a; }
__device__ float3 operator%(float3 a, real b) { return a; }
__device__ real size(float3 a) { return a.x; } //
__device__ real size(float4 a) { return a.x; }
__global__ void wanted(words p) { *p = size(make_float3(0, HIGH, HEIGHT) + 1); cg::this_thread_block().sync(); } //
",
        );
    }

    #[test]
    fn makes_one_instance_of_a_template() {
        let template = "template <int N> __global__ void fill(int* p) { *p = N; }\n";
        let source = format!("{template}template __global__ void fill<1>(int*);\nvoid f() {{ fill<2><<<1, 1>>>(0); }}");
        let slice = Outline::of(&source).slice(&["fill<2>".into()], Keep::Least);
        assert_eq!(slice, format!("{template}auto instance = &fill<2>;\n"));
    }
}
