//! Builds HIP's device code with clang.

use std::path::Path;
use std::process::Command;
use std::{fs, io};

use object::{Object, ObjectSection, ObjectSymbol};

use crate::rocm::{Header, Installation};
use crate::{CLANG, Error, LLD, ROCM};

/// The headers whose contents are part of the embedded one, and what that lacks of `<math.h>`.
const STAND_INS: [(&str, &str); 3] = [
    (
        "hip_runtime.h",
        "#ifndef INFINITY\n#define INFINITY __builtin_inff()\n#define NAN __builtin_nanf(\"\")\n#endif\n",
    ),
    ("hip_bfloat16.h", "#include <hip/hip_runtime.h>\n"),
    ("hip_fp16.h", "#include <hip/hip_runtime.h>\n"),
];

/// HIP 6's headers use a macro that clang 22 no longer has.
const WAVE_SIZE: &str = "\
#if !defined(__AMDGCN_WAVEFRONT_SIZE) && defined(__GFX9__)
#define __AMDGCN_WAVEFRONT_SIZE 64
#elif !defined(__AMDGCN_WAVEFRONT_SIZE)
#define __AMDGCN_WAVEFRONT_SIZE 32
#endif
";

/// What to make of HIP source.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Product {
    Assembly,
    /// A linked ELF file, which `hipModuleLoad` takes.
    CodeObject,
}

/// Builds the device code of `source` for one GPU, such as `gfx1100`. The result does not depend on any path.
pub fn compile_hip(source: &[u8], gpu: &str, product: Product) -> Result<Vec<u8>, Error> {
    let folder = CLANG.folder_with("kernel.hip", source)?;
    let mut command = hip_command(folder.path(), gpu, product)?;
    // clang 19 merges products of bytes into `v_dot4` wrongly: `a * b * c + a * b` becomes `2 * a * b + c`. Without
    // this feature it merges none, and the instruction is still there for code that asks for it.
    command.args(["-Xclang", "-target-feature", "-Xclang", "-dot7-insts"]);
    CLANG.output(command.args(["kernel.hip", "-o", "result"]))?;
    fs::read(folder.path().join("result")).map_err(CLANG.failed())
}

/// clang's command line but for its input and output. It runs in `folder`, where this puts the headers.
pub fn hip_command(folder: &Path, gpu: &str, product: Product) -> Result<Command, Error> {
    let (mut command, linker) = (CLANG.for_gpu(gpu).command()?, LLD.for_gpu(gpu));
    let rocm = Installation::find().ok_or(Error::Missing(ROCM))?;
    if product == Product::CodeObject && linker.find().is_none() {
        return Err(Error::Missing(linker));
    }
    command.current_dir(folder).args(["-x", "hip", "-std=c++17", "-O2", "-w", "-fno-strict-aliasing"]);
    command.args(["--cuda-device-only", "--no-gpu-bundle-output", "-fuse-cuid=none"]);
    command.arg(format!("--offload-arch={gpu}")).args((product == Product::Assembly).then_some("-S"));
    command.arg(joined("--rocm-device-lib-path=", &rocm.device_libraries)).arg("-DHIP_ENABLE_WARP_SYNC_BUILTINS");
    fs::write(folder.join("wave_size.h"), WAVE_SIZE).map_err(CLANG.failed())?;
    command.args(["-include", "wave_size.h"]);
    match &rocm.header {
        Header::Embedded(library) => {
            unpack_header(library, folder).map_err(ROCM.failed())?;
            command.args(["-nogpuinc", "-D__HIPCC_RTC__", "-include", "hiprtc_runtime.h", "-I."])
        }
        Header::Files(include) => command.arg(joined("--rocm-path=", &rocm.root)).arg("-isystem").arg(include),
    };
    Ok(command)
}

fn joined(option: &str, path: &Path) -> std::ffi::OsString {
    [option.as_ref(), path.as_os_str()].into_iter().collect()
}

fn unpack_header(library: &Path, folder: &Path) -> io::Result<()> {
    let bytes = fs::read(library)?;
    let lacks_header = || io::Error::other(format!("`{}` does not hold HIP's header", library.display()));
    fs::write(folder.join("hiprtc_runtime.h"), embedded_header(&bytes).ok_or_else(lacks_header)?)?;
    fs::create_dir_all(folder.join("hip"))?;
    STAND_INS.iter().try_for_each(|(name, text)| fs::write(folder.join("hip").join(name), text))
}

fn embedded_header(library: &[u8]) -> Option<&[u8]> {
    let file = object::File::parse(library).ok()?;
    let data = |name: &str, length: u64| {
        let symbol = file.dynamic_symbols().find(|symbol| symbol.name() == Ok(name))?;
        file.section_by_index(symbol.section_index()?).ok()?.data_range(symbol.address(), length).ok()?
    };
    let length = u32::from_le_bytes(data("__hipRTC_header_size", 4)?.try_into().ok()?);
    data("__hipRTC_header", length.into())
}
