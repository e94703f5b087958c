//! What follows the options in each command's help.

pub const MAIN: &str = "\
Examples:
  reloom decompile kernel.ptx
  reloom view library.so -o page.html

Exit status:
  0  done, or the same
  1  a kernel failed (the others are written), or different
  2  unusable input or arguments
  3  a check could not decide";

pub const DECOMPILE: &str = "\
Examples:
  reloom decompile kernel.ptx
  reloom decompile library.so --kernel 'scale*' --to hip -o source/
  reloom decompile kernel.cubin --to ptx --check
  reloom decompile kernel.ptx -o kernel.cu --source-map kernel.json";

pub const TRANSLATE: &str = "\
Examples:
  reloom translate kernel.ptx
  reloom translate kernel.cubin --gpu gfx1201 --check -o kernel.hsaco
  reloom translate library.so --gpu gfx1100,gfx942 --package ported";

pub const RUN: &str = "\
Examples:
  reloom run kernel.ptx --launch launch.json --out results

A launch file:
  {\"grid\": [1, 1, 1], \"block\": [4, 1, 1], \"args\": [{\"buffer\": \"i32\", \"count\": 4}]}";

pub const CHECK: &str = "\
Examples:
  reloom check kernel.ptx kernel.cubin
  reloom check kernel.ptx kernel.cu --launch launch.json --json";

pub const DIFF: &str = "\
Examples:
  reloom diff kernel.ptx kernel.cu
  reloom diff library.so library.so --kernel 'scale*' -o page.html

Exit status:
  0  every kernel is the same
  1  a kernel is changed, added or removed
  3  neither: one has no proof, and no difference to show";

pub const LIST: &str = "\
Examples:
  reloom list library.so
  reloom list library.so --kernel 'scale*' --from sass
  reloom list kernel.cubin --json";

pub const VIEW: &str = "\
Examples:
  reloom view kernel.ptx -o page.html
  reloom view library.so --from sass --kernel 'scale*' -o page.html";

/// For `build`, `predict` and `score`.
pub const DATASET: [&str; 4] = [
    "reloom dataset build kernel.cu --schema ptx-cuda --rolled -o pairs.parquet",
    "reloom dataset generate --schema ptx-cuda -n 4 -o random.parquet",
    "reloom dataset predict pairs.parquet -o answers.parquet",
    "reloom dataset score answers.parquet",
];

pub fn dataset(examples: &[&str]) -> String {
    format!("Examples:\n  {}", examples.join("\n  "))
}

pub const DOCTOR: &str = "\
Examples:
  reloom doctor";

pub const COMPLETIONS: &str = "\
Examples:
  reloom completions bash

To load them in every new shell:
  bash  add `source <(reloom completions bash)` to ~/.bashrc
  zsh   add `source <(reloom completions zsh)` to ~/.zshrc, after `compinit`
  fish  add `reloom completions fish | source` to ~/.config/fish/config.fish";
