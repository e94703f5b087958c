//! The first GPU of NVIDIA's driver, which is loaded when the program runs.

#![allow(unsafe_code)]

use std::ffi::{CString, c_void};

use anyhow::{Context, Result, bail};
use cudarc::driver::result::{self as cuda, event, module, stream};
use cudarc::driver::sys::{self, CUdevice_attribute, CUevent_flags, CUfunction_attribute};
use reloom::Launch;

use super::device::{Device, assemble};
use super::host::Host;
use crate::statistics::median;

/// How many launches of each kernel are timed.
const ROUNDS: usize = 101;
/// A parameter's bytes are followed by this many zeros, for a struct that is aligned beyond its members.
const PADDING: usize = 128;

/// Keeps the GPU busy for half a million cycles, so that the host has queued a timed launch before its turn comes.
const DELAY: &str = ".version 8.8\n.target sm_75\n.address_size 64
    .visible .entry delay() {
        .reg .b64 %end, %now; .reg .pred %early;
        mov.u64 %end, %clock64; add.u64 %end, %end, 500000;
    again:
        mov.u64 %now, %clock64; setp.lt.u64 %early, %now, %end; @%early bra again;
        ret;
    }";

pub struct Gpu {
    generation: u32,
    delay: Loaded,
}

/// A kernel in the driver.
struct Loaded {
    module: sys::CUmodule,
    function: sys::CUfunction,
}

/// A launch's buffers on the GPU.
struct Memory<'a> {
    host: &'a Host,
    addresses: Vec<u64>,
}

struct Event(sys::CUevent);

impl Gpu {
    pub fn open() -> Result<Self> {
        // SAFETY: this only tries to load the driver's library.
        if !unsafe { sys::is_culib_present() } {
            bail!("no NVIDIA driver was found: this command needs a GPU, and libcuda.so.1 where the loader looks");
        }
        let device = cuda::init().and_then(|()| cuda::device::get(0));
        let device = device.context("NVIDIA's driver has no GPU to use")?;
        // SAFETY: the driver gave the device, and the context stays for the rest of the program.
        let generation = unsafe {
            cuda::ctx::set_current(cuda::primary_ctx::retain(device)?)?;
            let major =
                cuda::device::get_attribute(device, CUdevice_attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?;
            let minor =
                cuda::device::get_attribute(device, CUdevice_attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?;
            u32::try_from(major * 10 + minor)?
        };
        eprintln!("{}, sm_{generation}", cuda::device::get_name(device)?);
        Ok(Self { generation, delay: Loaded::new(&assemble(DELAY.as_bytes(), generation)?, "delay", 0)? })
    }
}

impl Device for Gpu {
    fn generation(&self) -> u32 {
        self.generation
    }

    fn run(&self, cubin: &[u8], symbol: &str, launch: &Launch) -> Result<Vec<Vec<u8>>> {
        let host = Host::of(launch)?;
        let (kernel, memory) = (Loaded::new(cubin, symbol, host.shared)?, Memory::new(&host)?);
        memory.fill()?;
        memory.launch(&kernel)?;
        cuda::ctx::synchronize()?;
        memory.contents()
    }

    /// The two take turns, each time on fresh contents, since a kernel may work in place.
    fn time(&self, cubins: [&[u8]; 2], symbol: &str, launch: &Launch) -> Result<[f64; 2]> {
        let host = Host::of(launch)?;
        let kernels = [Loaded::new(cubins[0], symbol, host.shared)?, Loaded::new(cubins[1], symbol, host.shared)?];
        let (memory, start, end) = (Memory::new(&host)?, Event::new()?, Event::new()?);
        let mut samples = [Vec::new(), Vec::new()];
        for side in (0..2 * ROUNDS).map(|turn| turn % 2) {
            memory.fill()?;
            self.delay.launch([1; 3], [1; 3], 0, Vec::new())?;
            // SAFETY: both events are alive, and are recorded before they are read.
            let milliseconds = unsafe {
                event::record(start.0, stream::null())?;
                memory.launch(&kernels[side])?;
                event::record(end.0, stream::null())?;
                event::synchronize(end.0)?;
                event::elapsed(start.0, end.0)?
            };
            samples[side].push(f64::from(milliseconds) / 1000.0);
        }
        Ok(samples.map(|it| median(it).unwrap_or(f64::NAN)))
    }
}

impl Loaded {
    fn new(cubin: &[u8], symbol: &str, shared: u32) -> Result<Self> {
        let attribute = CUfunction_attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
        // SAFETY: ptxas made the image, and the function is used only while its module is loaded.
        unsafe {
            let mut loaded = Self { module: module::load_data(cubin.as_ptr().cast())?, function: std::ptr::null_mut() };
            loaded.function = module::get_function(loaded.module, CString::new(symbol)?)?;
            cuda::function::set_function_attribute(loaded.function, attribute, shared.try_into()?)?;
            Ok(loaded)
        }
    }

    fn launch(&self, grid: [u32; 3], block: [u32; 3], shared: u32, mut parameters: Vec<Vec<u8>>) -> Result<()> {
        parameters.iter_mut().for_each(|bytes| bytes.extend([0; PADDING]));
        let mut pointers: Vec<*mut c_void> = parameters.iter_mut().map(|it| it.as_mut_ptr().cast()).collect();
        // SAFETY: callers have run the launch on the CPU, which checks it against the kernel's parameters.
        Ok(unsafe {
            cuda::launch_kernel(self.function, grid.into(), block.into(), shared, stream::null(), &mut pointers)
        }?)
    }
}

impl<'a> Memory<'a> {
    fn new(host: &'a Host) -> Result<Self> {
        let mut memory = Self { host, addresses: Vec::new() };
        for bytes in &host.buffers {
            // SAFETY: `fill` writes the memory before anything reads it.
            memory.addresses.push(unsafe { cuda::malloc_sync(bytes.len().max(1)) }?);
        }
        Ok(memory)
    }

    fn fill(&self) -> Result<()> {
        // SAFETY: each allocation is as long as its buffer.
        Ok(self
            .addresses
            .iter()
            .zip(&self.host.buffers)
            .try_for_each(|(&to, bytes)| unsafe { cuda::memcpy_htod_sync(to, bytes) })?)
    }

    fn launch(&self, kernel: &Loaded) -> Result<()> {
        kernel.launch(self.host.grid, self.host.block, self.host.shared, self.host.parameters(&self.addresses)?)
    }

    fn contents(&self) -> Result<Vec<Vec<u8>>> {
        let mut buffers = self.host.buffers.clone();
        // SAFETY: as in `fill`.
        buffers
            .iter_mut()
            .zip(&self.addresses)
            .try_for_each(|(bytes, &from)| unsafe { cuda::memcpy_dtoh_sync(bytes, from) })?;
        Ok(buffers)
    }
}

impl Event {
    fn new() -> Result<Self> {
        Ok(Self(event::create(CUevent_flags::CU_EVENT_DEFAULT)?))
    }
}

impl Drop for Loaded {
    fn drop(&mut self) {
        // SAFETY: this is the module's only owner.
        _ = unsafe { module::unload(self.module) };
    }
}

impl Drop for Memory<'_> {
    fn drop(&mut self) {
        // SAFETY: this is the allocations' only owner.
        self.addresses.iter().for_each(|&address| _ = unsafe { cuda::free_sync(address) });
    }
}

impl Drop for Event {
    fn drop(&mut self) {
        // SAFETY: this is the event's only owner.
        _ = unsafe { event::destroy(self.0) };
    }
}
