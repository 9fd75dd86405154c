//! One database's objects of one kind. Parsed, they take many times the memory that they take packed.

use std::{
    cell::RefCell,
    sync::{Arc, OnceLock},
};

use zstd::zstd_safe::{self, CCtx, DCtx};

use super::Kind;

thread_local! {
    // To make one takes longer than to use it on a shelf.
    static PACKER: RefCell<CCtx<'static>> = RefCell::default();
    static UNPACKER: RefCell<DCtx<'static>> = RefCell::default();
}

/// The start of the JSON of the first shelf of a kind that was packed. The others are much like it, and keep only what differs.
pub(super) type Pattern = Arc<OnceLock<Vec<u8>>>;

/// It is read anew for each shelf that is packed.
const PATTERN_BYTES: usize = 8192;

pub(super) struct Shelf<K> {
    open: OnceLock<Vec<Arc<K>>>,
    /// Compressed JSON of the same objects, or else empty.
    packed: Box<[u8]>,
    pattern: Pattern,
}

impl<K: Kind> Shelf<K> {
    /// An empty one, which is not open.
    pub(super) fn new(pattern: Pattern) -> Self {
        Self { open: OnceLock::new(), packed: Box::default(), pattern }
    }

    /// The objects, in order of name. Calls `on_opening` if it was not open.
    pub(super) fn objects(&self, on_opening: impl FnOnce()) -> &[Arc<K>] {
        self.open.get_or_init(|| {
            on_opening();
            self.unpack(&self.packed).unwrap_or_default()
        })
    }

    /// Like [`Shelf::objects`], for changing them.
    pub(super) fn change<T>(&mut self, on_opening: impl FnOnce(), change: impl FnOnce(&mut Vec<Arc<K>>) -> T) -> T {
        self.objects(on_opening);
        let mut objects = self.open.take().unwrap_or_default();
        let result = change(&mut objects);
        (self.open, self.packed) = (objects.into(), Box::default());
        result
    }

    /// Stays open if the objects would not come back exactly as they are.
    pub(super) fn close(&mut self) {
        if let Some(objects) = self.open.get().filter(|_| self.packed.is_empty()) {
            let packed = self.pack(objects).filter(|packed| self.unpack(packed).as_ref() == Some(objects));
            self.packed = packed.unwrap_or_default();
        }
        if !self.packed.is_empty() {
            self.open.take();
        }
    }

    fn pack(&self, objects: &[Arc<K>]) -> Option<Box<[u8]>> {
        let json = serde_json::to_vec(objects).ok()?;
        let pattern = self.pattern.get_or_init(|| json.iter().take(PATTERN_BYTES).copied().collect());
        let mut packed = Vec::with_capacity(zstd_safe::compress_bound(json.len()));
        let level = zstd::DEFAULT_COMPRESSION_LEVEL;
        PACKER.with_borrow_mut(|packer| packer.compress_using_dict(&mut packed, &json, pattern, level)).ok()?;
        Some(packed.as_slice().into())
    }

    fn unpack(&self, packed: &[u8]) -> Option<Vec<Arc<K>>> {
        let size = zstd_safe::get_frame_content_size(packed).ok()??.try_into().ok()?;
        let (mut json, pattern) = (Vec::with_capacity(size), self.pattern.get()?);
        UNPACKER.with_borrow_mut(|unpacker| unpacker.decompress_using_dict(&mut json, packed, pattern)).ok()?;
        serde_json::from_slice(&json).ok()
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::PersistentVolumeClaim;

    use super::*;
    use crate::fixture::Cluster;

    #[test]
    fn a_shelf_closes_and_takes_less_for_being_like_the_first() {
        let claim = Cluster::healthy(1).get::<PersistentVolumeClaim>("orders-1").clone();
        let size = |name: &str, pattern: Pattern| {
            let json = serde_json::to_string(&claim).unwrap().replace("orders", name);
            let objects = vec![Arc::new(serde_json::from_str::<PersistentVolumeClaim>(&json).unwrap())];
            let mut shelf = Shelf::new(pattern);
            shelf.change(|| {}, |held| held.clone_from(&objects));
            shelf.close();
            assert!(shelf.open.get().is_none());
            assert_eq!(shelf.objects(|| {}), objects);
            shelf.packed.len()
        };
        let pattern = Pattern::default();
        size("orders", pattern.clone());
        let (alike, alone) = (size("ledger", pattern), size("ledger", Arc::new(Vec::new().into())));
        assert!(alike * 2 < alone, "{alike} bytes, and {alone} with no pattern");
    }
}
