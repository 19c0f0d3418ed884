//! Device memory, and the typed addresses that kernels receive.

use std::marker::PhantomData;
use std::sync::Arc;

use bytemuck::Pod;
use cudarc::driver::{CudaSlice, CudaStream, CudaView, DevicePtr};

use crate::error::Result;

/// The device address of values that a kernel reads.
#[repr(transparent)]
#[derive(Clone, Copy)]
pub struct In<T>(u64, PhantomData<T>);

/// The device address of values that a kernel may write.
#[repr(transparent)]
#[derive(Clone, Copy)]
pub struct Out<T>(u64, PhantomData<T>);

impl<T> In<T> {
    pub const NULL: Self = Self(0, PhantomData);
}

impl<T> Out<T> {
    pub const NULL: Self = Self(0, PhantomData);
}

/// An array on the device. It is allocated, copied and freed in the order of its stream, so it may be
/// dropped as soon as the last kernel that uses it has been enqueued.
pub struct Buffer<T> {
    bytes: CudaSlice<u8>,
    address: u64,
    len: usize,
    element: PhantomData<T>,
}

impl<T> Drop for Buffer<T> {
    /// cudarc frees without making the context current, which it may not be on this thread.
    fn drop(&mut self) {
        let context = self.bytes.context();
        context.record_err(context.bind_to_thread());
    }
}

impl<T: Pod> Buffer<T> {
    /// Holds arbitrary values until it is written.
    pub fn new(stream: &Arc<CudaStream>, len: usize) -> Result<Self> {
        // An allocation of zero bytes would be an error.
        // SAFETY: any bits are a valid `Pod`.
        let bytes = unsafe { stream.alloc(len.max(1) * size_of::<T>()) }?;
        let address = bytes.device_ptr(stream).0;
        Ok(Self { bytes, address, len, element: PhantomData })
    }

    pub fn from_values(stream: &Arc<CudaStream>, values: &[T]) -> Result<Self> {
        let mut buffer = Self::new(stream, values.len())?;
        buffer.set(values)?;
        Ok(buffer)
    }

    /// Changes the length and forgets the values. The allocation only ever grows.
    pub fn resize(&mut self, len: usize) -> Result<()> {
        if len * size_of::<T>() > self.bytes.len() {
            *self = Self::new(self.bytes.stream(), len)?;
        }
        self.len = len;
        Ok(())
    }

    /// Becomes `len` zeros.
    pub fn set_zeros(&mut self, len: usize) -> Result<()> {
        self.resize(len)?;
        let stream = self.bytes.stream().clone();
        Ok(stream.memset_zeros(&mut self.bytes.slice_mut(..len * size_of::<T>()))?)
    }

    /// Becomes a copy of `values`. The driver has read pageable memory by the time that it returns.
    pub fn set(&mut self, values: &[T]) -> Result<()> {
        self.resize(values.len())?;
        if !values.is_empty() {
            let stream = self.bytes.stream().clone();
            stream.memcpy_htod(bytemuck::cast_slice::<T, u8>(values), &mut self.bytes)?;
        }
        Ok(())
    }

    /// The first `len` values, once the stream's work is done.
    pub fn download(&self, len: usize) -> Result<Vec<T>> {
        let mut values = vec![T::zeroed(); len];
        let stream = self.bytes.stream();
        stream.memcpy_dtoh(&self.view(0, len), bytemuck::cast_slice_mut::<T, u8>(&mut values))?;
        stream.synchronize()?;
        Ok(values)
    }

    /// The bytes of `len` values from `first` on.
    pub fn view(&self, first: usize, len: usize) -> CudaView<'_, u8> {
        self.bytes.slice(first * size_of::<T>()..(first + len) * size_of::<T>())
    }

    pub fn input(&self, first: usize) -> In<T> {
        In(self.output(first).0, PhantomData)
    }

    pub fn output(&self, first: usize) -> Out<T> {
        debug_assert!(first <= self.len);
        Out(self.address + (first * size_of::<T>()) as u64, PhantomData)
    }
}
