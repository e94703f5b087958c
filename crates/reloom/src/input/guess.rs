//! Says what a file with no GPU code seems to be, and what to do about it.

use crate::Diagnostic;

const UNPACK: &str = "unpack it, and name the libraries, cubins or PTX inside";
const ACCEPTED: &str = "reloom reads PTX, SASS, AMD's assembly, and binaries that hold one of them";
const HOST_ONLY: &str = "its kernels may be in a library that it loads, or be compiled when it runs";
const THROUGH_LLC: &str = "for an NVIDIA GPU, `llc -march=nvptx64` makes PTX from it";

/// How a file starts, what it then is, and advice.
const SIGNATURES: &[(&[u8], &str, &str)] = &[
    (b"\x7fELF", "an ELF file for the host", HOST_ONLY),
    (b"!<arch>\n", "an archive of host objects", HOST_ONLY),
    (b"MZ", "a Windows program or library", HOST_ONLY),
    (b"\xcf\xfa\xed\xfe", "a macOS program or library", ACCEPTED),
    (b"PK\x03\x04", "a ZIP archive, such as a Python wheel", "no library, cubin or PTX file in it has any"),
    (b"\x1f\x8b", "compressed with gzip", UNPACK),
    (b"\xfd7zXZ", "compressed with xz", UNPACK),
    (b"\x28\xb5\x2f\xfd", "compressed with Zstandard", UNPACK),
    (b"BZh", "compressed with bzip2", UNPACK),
    (b"BC\xc0\xde", "LLVM bitcode", THROUGH_LLC),
    (b"\x03\x02\x23\x07", "SPIR-V", ACCEPTED),
    (b"PAR1", "a Parquet table", "`reloom dataset predict` decompiles the rows of a data set"),
    (b"\x93NUMPY", "a NumPy array", ACCEPTED),
    (b"%PDF", "a PDF document", ACCEPTED),
    (b"\x89PNG", "a PNG image", ACCEPTED),
    (b"version https://git-lfs", "a Git LFS pointer", "`git lfs pull` fetches the file that it stands for"),
];

/// What a text has somewhere, what it then is, and advice. The first match counts.
const PHRASES: &[(&str, &str, &str)] = &[
    ("<html", "a web page", "download the raw file, not the page that shows it"),
    ("@triton.jit", "Triton source", "Triton leaves the PTX of each kernel that it runs under `~/.triton/cache`"),
    ("target triple =", "LLVM IR", THROUGH_LLC),
    ("__global__", "CUDA or HIP source", "`nvcc -ptx` makes PTX from source"),
    ("__device__", "CUDA or HIP source", "`nvcc -ptx` makes PTX from source"),
    ("__kernel ", "OpenCL source", ACCEPTED),
    ("#include", "C or C++ source", ACCEPTED),
    (".cfi_startproc", "assembly for a CPU", ACCEPTED),
];

/// Where a tar archive names its format.
const TAR_MAGIC_OFFSET: usize = 257;
/// How much of a file is looked at.
pub(super) const SAMPLE_BYTES: usize = 1 << 16;

pub(super) fn no_gpu_code(name: &str, bytes: &[u8]) -> Diagnostic {
    let sample = &bytes[..bytes.len().min(SAMPLE_BYTES)];
    let text = String::from_utf8_lossy(sample);
    let text = text.trim_start_matches('\u{feff}').trim();
    if text.is_empty() && sample.len() == bytes.len() {
        return Diagnostic::unusable(format!("`{name}` is empty")).with_help(ACCEPTED);
    }
    let (kind, help) = match SIGNATURES
        .iter()
        .find(|(magic, _, _)| text.as_bytes().starts_with(magic) || sample.starts_with(magic))
    {
        Some(&(_, kind, help)) => (kind, help),
        None if sample.get(TAR_MAGIC_OFFSET..).is_some_and(|it| it.starts_with(b"ustar")) => ("a tar archive", UNPACK),
        None if sample.contains(&0) => ("binary data of an unknown kind", ACCEPTED),
        None if text.starts_with(['{', '[']) && text.contains("\":") => ("JSON", ACCEPTED),
        None => PHRASES
            .iter()
            .find(|&&(phrase, _, _)| text.contains(phrase))
            .map_or(("plain text", ACCEPTED), |&(_, kind, help)| (kind, help)),
    };
    Diagnostic::unusable(format!("`{name}` holds no compiled GPU code; it seems to be {kind}")).with_help(help)
}
