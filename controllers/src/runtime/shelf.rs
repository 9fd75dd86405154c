//! One database's objects of one kind. Parsed, they take many times the memory that they take packed.

use std::{
    cell::RefCell,
    sync::{Arc, OnceLock},
};

use zstd::{
    bulk::{Compressor, Decompressor},
    zstd_safe,
};

use super::Kind;

thread_local! {
    // To make one takes longer than to use it on a shelf.
    static PACKER: RefCell<Compressor<'static>> = RefCell::default();
    static UNPACKER: RefCell<Decompressor<'static>> = RefCell::default();
}

pub(super) struct Shelf<K> {
    open: OnceLock<Vec<Arc<K>>>,
    /// Compressed JSON of the same objects, or else empty.
    packed: Box<[u8]>,
}

impl<K: Kind> Shelf<K> {
    /// An empty one, which is not open.
    pub(super) fn new() -> Self {
        Self { open: OnceLock::new(), packed: Box::default() }
    }

    /// The objects, in order of name. Calls `on_opening` if it was not open.
    pub(super) fn objects(&self, on_opening: impl FnOnce()) -> &[Arc<K>] {
        self.open.get_or_init(|| {
            on_opening();
            unpack(&self.packed).unwrap_or_default()
        })
    }

    /// Like [`Shelf::objects`], for changing them.
    pub(super) fn change<T>(&mut self, on_opening: impl FnOnce(), change: impl FnOnce(&mut Vec<Arc<K>>) -> T) -> T {
        self.objects(on_opening);
        let mut objects = self.open.take().unwrap_or_default();
        let result = change(&mut objects);
        *self = Self { open: objects.into(), packed: Box::default() };
        result
    }

    /// Stays open if the objects would not come back exactly as they are.
    pub(super) fn close(&mut self) {
        if let Some(objects) = self.open.get().filter(|_| self.packed.is_empty()) {
            let packed = pack(objects).filter(|packed| unpack(packed).as_ref() == Some(objects));
            self.packed = packed.unwrap_or_default();
        }
        if !self.packed.is_empty() {
            self.open.take();
        }
    }
}

fn pack<K: Kind>(objects: &[Arc<K>]) -> Option<Box<[u8]>> {
    let json = serde_json::to_vec(&Vec::from_iter(objects.iter().map(Arc::as_ref))).ok()?;
    Some(PACKER.with_borrow_mut(|packer| packer.compress(&json)).ok()?.as_slice().into())
}

fn unpack<K: Kind>(packed: &[u8]) -> Option<Vec<Arc<K>>> {
    let size = zstd_safe::get_frame_content_size(packed).ok()??.try_into().ok()?;
    let json = UNPACKER.with_borrow_mut(|unpacker| unpacker.decompress(packed, size)).ok()?;
    let objects: Vec<K> = serde_json::from_slice(&json).ok()?;
    Some(objects.into_iter().map(Arc::new).collect())
}
