//! Opening a GPU, and launching the embedded kernels on it.

use std::sync::Arc;

use cudarc::driver::sys::{self, CUfunction_attribute};
use cudarc::driver::{
    CudaContext, CudaFunction, CudaStream, DeviceRepr, DriverError, LaunchConfig, PushKernelArg, result,
};
use cudarc::nvrtc::Ptx;

use super::arguments::{self, GRU_SHARED_BYTES, SELECT_SHARED_BYTES, THREADS, TILE_SHARED_BYTES};
use crate::error::{Error, Result};

const PTX: &str = include_str!("../../../kernels/generated/kernels.ptx");
/// CUDA 12.0, the first to accept the embedded PTX.
const OLDEST_DRIVER: i32 = 12_000;
/// Ampere, the first with `cp.async` and this shape of `mma`.
const OLDEST_CAPABILITY: (i32, i32) = (8, 0);

/// The arguments of one of [`KERNELS`].
pub trait Kernel {
    const INDEX: usize;
}

/// How a kernel is found and launched.
struct Entry {
    name: &'static str,
    shared_bytes: u32,
}

macro_rules! kernels {
    ($($name:ident: $shared_bytes:expr,)*) => {
        enum Index { $($name),* }
        const KERNELS: &[Entry] =
            &[$(Entry { name: concat!("run", stringify!($name)), shared_bytes: $shared_bytes }),*];
        #[cfg(test)]
        const ARGUMENT_BYTES: &[usize] = &[$(size_of::<arguments::$name>()),*];
        $(impl Kernel for arguments::$name {
            const INDEX: usize = Index::$name as usize;
        })*
    };
}

kernels! {
    Lookup: 0,
    AddRows: 0,
    CopyColumns: 0,
    Split: 0,
    Relu: 0,
    Reparameterize: 0,
    Linear: TILE_SHARED_BYTES,
    SequenceStep: GRU_SHARED_BYTES,
    DecoderStep: GRU_SHARED_BYTES,
    Project: TILE_SHARED_BYTES,
    ChooseBest: 0,
    SampleTop: SELECT_SHARED_BYTES,
    ExtendPrefixes: SELECT_SHARED_BYTES,
    AdvanceBeams: SELECT_SHARED_BYTES,
}

#[repr(transparent)]
struct ByValue<K>(K);

// SAFETY: every `Kernel` is a `repr(C)` structure, from which its C++ twin is generated.
unsafe impl<K: Kernel> DeviceRepr for ByValue<K> {}

impl From<DriverError> for Error {
    fn from(error: DriverError) -> Self {
        let reason = error.error_string().map_or("no description".into(), |text| text.to_string_lossy());
        Self::Device(format!("CUDA failed: {reason} ({:?})", error.0))
    }
}

/// Starts the driver and counts its devices. cudarc would panic on a missing library or function.
fn count_devices() -> Result<usize> {
    // SAFETY: this only loads the system's driver, whose initialisers have no preconditions.
    if !unsafe { sys::is_culib_present() } {
        return Err(Error::Device(
            "no CUDA driver was found; install NVIDIA's driver, or use the CPU".into(),
        ));
    }
    let mut version = 0;
    // SAFETY: the pointer is to a live integer, and every driver has this function.
    unsafe { sys::cuDriverGetVersion(&mut version) }.result()?;
    if version < OLDEST_DRIVER {
        let (major, minor) = (version / 1000, version % 1000 / 10);
        return Err(Error::Device(format!(
            "the driver supports CUDA {major}.{minor}, and the kernels need 12.0; install driver 525 or later"
        )));
    }
    Ok(CudaContext::device_count()? as usize)
}

/// The names of the GPUs, by ordinal; none if there is no usable driver. This creates no context.
pub fn device_names() -> Vec<String> {
    let name = |ordinal| result::device::get(ordinal as i32).and_then(result::device::get_name);
    (0..count_devices().unwrap_or(0)).map_while(|ordinal| name(ordinal).ok()).collect()
}

/// A GPU's kernels, and the one stream that orders all work on them.
pub struct Device {
    pub stream: Arc<CudaStream>,
    functions: Vec<CudaFunction>,
}

impl Device {
    pub fn open(ordinal: usize) -> Result<Self> {
        let count = count_devices()?;
        if ordinal >= count {
            return Err(Error::Device(format!(
                "there is no CUDA device {ordinal}; the driver lists {count}"
            )));
        }
        let context = CudaContext::new(ordinal)?;
        let (major, minor) = context.compute_capability()?;
        if (major, minor) < OLDEST_CAPABILITY {
            return Err(Error::Device(format!(
                "{} has compute capability {major}.{minor}, and the kernels need 8.0 or later",
                context.name()?
            )));
        }
        // SAFETY: nothing is allocated yet, and every buffer is used on the stream below alone.
        unsafe { context.disable_event_tracking() };
        let module = context.load_module(Ptx::from_src(PTX))?;
        let load = |entry: &Entry| {
            let function = module.load_function(entry.name)?;
            let limit = CUfunction_attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
            function.set_attribute(limit, entry.shared_bytes as i32)?;
            Ok(function)
        };
        Ok(Self {
            stream: context.new_stream()?,
            functions: KERNELS.iter().map(load).collect::<Result<_>>()?,
        })
    }

    /// Enqueues a kernel on a grid of blocks.
    ///
    /// # Safety
    ///
    /// Every address in `arguments` belongs to a live buffer of this device, which covers all that the
    /// kernel touches on this grid.
    pub unsafe fn launch<K: Kernel>(&self, grid: [usize; 2], arguments: K) -> Result<()> {
        let config = LaunchConfig {
            grid_dim: (grid[0] as u32, grid[1] as u32, 1),
            block_dim: (THREADS, 1, 1),
            shared_mem_bytes: KERNELS[K::INDEX].shared_bytes,
        };
        // SAFETY: the kernel is named after the type of its one argument, and the caller vouches for
        // the addresses.
        unsafe {
            self.stream.launch_builder(&self.functions[K::INDEX]).arg(&ByValue(arguments)).launch(config)
        }?;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kernel_in_the_ptx_takes_a_structure_of_the_size_that_the_host_sends() {
        assert_eq!(PTX.matches(".entry ").count(), KERNELS.len());
        for (Entry { name, .. }, bytes) in KERNELS.iter().zip(ARGUMENT_BYTES) {
            assert!(PTX.contains(&format!(" .b8 {name}_param_0[{bytes}]\n)")), "{name}, of {bytes} bytes");
        }
    }

    #[test]
    fn a_device_that_is_not_there_is_an_error() {
        let opened = Device::open(device_names().len());
        assert!(matches!(opened, Err(Error::Device(message)) if message.contains("CUDA")));
    }
}
