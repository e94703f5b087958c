//! Finds the code in a model's reply.

use std::collections::HashSet;

use super::declarations::is_in_word;
use super::outline::{self, Item, Kind};
use super::slices::plain_name;
use super::{amd, fences, prose};

/// What comes before the last of these is the model's thinking.
const THINKING_ENDS: [&str; 9] = [
    "</think>",
    "</thinking>",
    "</thought>",
    "</reasoning>",
    "</analysis>",
    "</scratchpad>",
    "[/THINK]",
    "<|end_of_thought|>",
    "final<|message|>",
];
const ANSWER_TAGS: [&str; 9] =
    ["final_answer", "answer", "solution", "output", "result", "code", "cuda", "hip", "assembly"];
/// The others are between `<|` and `|>`.
const SPECIAL_TOKENS: [&str; 7] = ["</s>", "<eos>", "<pad>", "<end_of_turn>", "<|", "<\u{ff5c}", "[EOS]"];
const MAX_TOKEN_LENGTH: usize = 40;
const KERNEL: &str = "__global__";

/// The part of the reply that is meant as the answer, and that has `marker`.
fn conclusion<'a>(reply: &'a str, marker: &str) -> &'a str {
    let narrowed = |text: &'a str, part: Option<&'a str>| part.filter(|it| it.contains(marker)).unwrap_or(text);
    let mut text = reply.trim_start_matches('\u{feff}');
    for end in THINKING_ENDS {
        text = narrowed(text, text.rsplit_once(end).map(|(_, rest)| rest));
    }
    // In source, `tile<pad>` and `Pair<result>` are templates.
    let places = |text: &'a str, tag: &str| -> Vec<usize> {
        let is_template = |at: usize| {
            marker == KERNEL && tag.ends_with('>') && !tag.contains('/') && text[..at].ends_with(is_in_word)
        };
        text.match_indices(tag).map(|(at, _)| at).filter(|&at| !is_template(at)).collect()
    };
    // A model that is not stopped goes on after its end token, with another turn.
    let first_marker = text.find(marker).unwrap_or(text.len());
    let (mut start, mut end) = (0, text.len());
    for (token, at) in SPECIAL_TOKENS.iter().flat_map(|it| places(text, it).into_iter().map(move |at| (it, at))) {
        let mut closings = text[at..].char_indices().take(MAX_TOKEN_LENGTH).filter(|&(_, it)| it == '>');
        match if token.ends_with(['>', ']']) { Some(token.len()) } else { closings.next().map(|(at, _)| at + 1) } {
            Some(_) if at > first_marker => end = end.min(at),
            Some(length) => start = start.max(at + length),
            None => {}
        }
    }
    text = narrowed(text, text.get(start..end));
    for tag in ANSWER_TAGS {
        let (open, close) = (format!("<{tag}>"), format!("</{tag}>"));
        let mut starts: Vec<usize> = places(text, &open).into_iter().map(|at| at + open.len()).collect();
        starts.insert(0, 0);
        let ends = starts[1..].iter().map(|at| at - open.len()).chain([text.len()]);
        let pieces: Vec<&str> = starts.iter().zip(ends).map(|(&start, end)| &text[start..end]).collect();
        let mut pieces = pieces.into_iter().map(|it| it.split(&close).next().unwrap_or(it));
        text = narrowed(text, pieces.rfind(|it| it.contains(marker)));
    }
    text
}

/// The last block that defines one of these kernels, or else any, with what it needs from other blocks.
///
/// Drafts and quotations come first, and helpers may have blocks of their own.
pub fn source(reply: &str, kernels: &[String]) -> String {
    let [inside, outside] = fences::parts(conclusion(reply, KERNEL));
    let fallback = inside.last().or(outside.last()).copied().unwrap_or_default();
    let wanted: Vec<&str> = kernels.iter().map(|it| plain_name(it)).collect();
    let loose: Vec<&str> = outside.iter().flat_map(|it| prose::cuda_runs(it)).collect();
    for texts in [inside, loose] {
        let blocks: Vec<Vec<Item>> = texts.iter().map(|it| outline::items(it)).collect();
        let last = |is_it: &dyn Fn(&Item) -> bool| blocks.iter().rposition(|block| block.iter().any(is_it));
        let main = last(&|it| it.is_defined_kernel() && wanted.contains(&it.names[0]))
            .or_else(|| last(&|it| it.is_defined_kernel()))
            .or_else(|| last(&|it| it.mentions.contains(&"__global__") && it.mentions.contains(&"{")));
        if let Some(main) = main {
            return helpers(&blocks, main, &wanted) + texts[main];
        }
    }
    fallback.into()
}

/// What the block `main` uses and does not declare, each from the last other block that does.
fn helpers(blocks: &[Vec<Item>], main: usize, kernels: &[&str]) -> String {
    let mut mentioned: HashSet<&str> = blocks[main].iter().flat_map(|it| &it.mentions).copied().collect();
    let is_prototype = |it: &Item| it.kind == Kind::Function && !it.mentions.contains(&"{");
    let declared: HashSet<&str> =
        blocks[main].iter().filter(|it| !is_prototype(it)).flat_map(|it| &it.names).copied().collect();
    // A snippet that explains a line of the kernel looks like the declaration of a constant.
    let is_local = |name: &str| {
        let mut pairs = blocks[main].iter().flat_map(|it| it.mentions.windows(3));
        pairs.any(|it| it[1] == name && it[2] == "=" && it[0].starts_with(char::is_alphabetic))
    };
    let others = || blocks.iter().enumerate().filter(|&(number, _)| number != main);
    let home =
        |name: &str| others().rfind(|(_, block)| block.iter().any(|it| it.names.contains(&name))).map(|(at, _)| at);
    let items: Vec<(usize, &Item)> =
        others().flat_map(|(number, block)| block.iter().map(move |it| (number, it))).collect();
    let mut are_kept = vec![false; items.len()];
    let mut has_grown = true;
    while std::mem::take(&mut has_grown) {
        for (&(number, item), is_kept) in items.iter().zip(&mut are_kept).rev() {
            let is_wanted = |name: &&str| {
                let is_used = match item.kind {
                    Kind::Kernel => kernels.len() > 1 && kernels.contains(name),
                    Kind::Variable => mentioned.contains(name) && !is_local(name),
                    Kind::Macro | Kind::Type | Kind::Function | Kind::Operator => mentioned.contains(name),
                    _ => false,
                };
                is_used && !declared.contains(name) && home(name) == Some(number)
            };
            if !*is_kept && item.names.iter().any(is_wanted) {
                (*is_kept, has_grown) = (true, true);
                mentioned.extend(&item.mentions);
            }
        }
    }
    let kept: Vec<_> = items.iter().zip(are_kept).filter(|&(_, is_kept)| is_kept).map(|(it, _)| it).collect();
    // A block that gives a helper, or that has no kernel, is no draft.
    let is_preamble = |number: usize| {
        kept.iter().any(|(own, _)| *own == number)
            || (number < main && blocks[number].iter().all(|it| !matches!(it.kind, Kind::Kernel | Kind::Host)))
    };
    let includes = items
        .iter()
        .filter(|(number, it)| matches!(it.kind, Kind::Include | Kind::UsingNamespace) && is_preamble(*number));
    includes.chain(kept.iter().copied()).map(|(_, it)| format!("{}\n", it.text)).collect()
}

/// The last block of AMD's assembly that has a whole program, with its descriptor if that has a block of its own.
pub fn assembly(reply: &str) -> String {
    const END: &str = "s_endpgm";
    let [inside, outside] = fences::parts(conclusion(reply, END));
    // A later block may only quote a few lines.
    let longest = inside.iter().filter(|it| it.contains(END)).map(|it| amd::instruction_count(it)).max().unwrap_or(0);
    match inside.iter().rposition(|it| it.contains(END) && amd::instruction_count(it) * 4 >= longest) {
        Some(main) => {
            let is_descriptor =
                |it: &&&str| amd::has_descriptor(it) && !it.contains(END) && !amd::has_descriptor(inside[main]);
            [inside[main]].iter().chain(inside[main + 1..].iter().find(is_descriptor)).copied().collect()
        }
        None => outside
            .iter()
            .rfind(|it| it.contains(END))
            .map_or(*inside.last().unwrap_or(&reply), |it| prose::assembly(it))
            .into(),
    }
}

#[cfg(test)]
mod tests {
    const KERNEL: &str = "__global__ void k(int* p) {\n  const int i = threadIdx.x;\n  p[i] = twice(N);\n}";

    fn found(reply: &str) -> String {
        super::source(&reply.replace("KERNEL", KERNEL), &["k".into()]).trim().replace(KERNEL, "KERNEL")
    }

    #[test]
    fn finds_the_kernel() {
        for reply in [
            "KERNEL",
            "Here is the kernel:\n```cuda\nKERNEL\n```\nThe `__global__` kernel does little.",
            "```c++\r\nKERNEL\r\n```",
            "```cuda title=\"k.cu\"\nKERNEL\n```",
            "````\nKERNEL\n````",
            "~~~cpp\nKERNEL\n~~~",
            "```KERNEL```",
            "```cuda\n__global__ void k() {}\n```\nBetter:\n```cuda\nKERNEL\n```\nBuild it:\n```sh\nnvcc a.cu\n```",
            "```cuda\nKERNEL\n```\nDeclare it so:\n```cuda\n__global__ void k(int* p);\n```",
            "```cuda\nKERNEL\n```\nTest it:\n```cuda\n__global__ void test() {}\nint main() { k<<<1, 1>>>(0); }\n```",
            "```cuda\nconst int i = threadIdx.x;\n```\nSo:\n```cuda\nKERNEL\n```",
            "```cuda\nKERNEL",
            "KERNEL\n```",
            "<think>It is a __global__ kernel.\n```cuda\n__global__ void k() {}\n```</think>\nKERNEL",
            "It may be __global__ void k() {}\n</think>\n\n<answer>\nKERNEL\n</answer>",
            "<answer>KERNEL",
            "<answer>\n```cuda\nKERNEL\n```\n</answer>",
            "KERNEL<|im_end|>\n<|im_start|>user\n__global__ void k() {}",
            "<|im_start|>assistant\nHere it is:\nKERNEL</s>",
            "KERNEL<\u{ff5c}end\u{2581}of\u{2581}sentence\u{ff5c}>",
            "<|channel|>analysis<|message|>__global__?<|end|><|channel|>final<|message|>KERNEL<|return|>",
            "Sure! Here's the __global__ function (it's short):\n\nKERNEL\n\nIt doesn't need shared memory.\n- i is the thread",
            "## Answer\n**CUDA:**\nKERNEL That is all",
            "The kernel is: KERNEL",
            "Final answer (CUDA)\nKERNEL\nDone",
            "A first try:\n__global__ void k() {}\nNo, rather\nKERNEL",
        ] {
            assert_eq!(found(reply), "KERNEL", "{reply}");
        }
    }

    #[test]
    fn brings_in_what_other_blocks_declare() {
        let helpers = "#include <cstdio>\n#define N 4\n__device__ int twice(int x) { return 2 * x; }\n";
        let draft = "```\n__device__ int twice(int x) { return x; }\n```\nNo:\n";
        for reply in [
            format!("{draft}```cuda\n{helpers}__device__ int spare() {{}}\n```\nthen\n```cuda\nKERNEL\n```"),
            format!("```cuda\nKERNEL\n```\nwith\n```cuda\n{helpers}```"),
            format!("First the helpers:\n{helpers}And now the kernel:\nKERNEL"),
        ] {
            assert_eq!(
                found(&reply),
                format!("{helpers}\nKERNEL").replace("}\n\nK", if reply.contains('`') { "}\nK" } else { "}\n\nK" }),
                "{reply}"
            );
        }
    }

    #[test]
    fn plain_source_stays_whole() {
        for source in [
            "Tile<pad> a;\nPair<result> b;\nKERNEL\nTile<pad> c;",
            "// ~~~~~~ Sum ~~~~~~\nKERNEL // ~~~",
            "/*\n~~~~~~\nProse.\n*/\nint a;\n/*\n~~~~~~\n*/\nKERNEL",
            "int a;\n/// ```\n/// k<<<1, 1>>>();\n/// ```\nKERNEL",
            "/**\n * ```cuda\n * k<<<1, 1>>>();\n * ```\n */\nKERNEL",
            "#define F(x) \\\n  x + 1\nstruct A :\n  B {} a;\nVec3\nf(int a,\n  int b)\n{\n}\ntemplate <class T>\nKERNEL",
            "typedef struct {\n  int a;\n}\nA;\nnamespace n {\nMAKE(int)\n}\nKERNEL",
        ] {
            assert_eq!(found(source), source);
            assert_eq!(found(&format!("Here:\n```cuda\n{source}\n```\n")), source);
        }
    }

    #[test]
    fn finds_assembly() {
        let code = "k:\n\ts_nop 0\n\ts_nop 0\n\ts_nop 0\n\ts_nop 0\n\ts_endpgm\n";
        for reply in [
            format!("<think>It ends in s_endpgm.</think>Here it is:\n{code}It ends with s_endpgm.<|im_end|>"),
            format!("```asm\n{code}```\nNote the\n```\ns_endpgm\n```"),
            format!("<answer>{code}</answer>"),
        ] {
            assert_eq!(super::assembly(&reply), code, "{reply}");
        }
    }
}
