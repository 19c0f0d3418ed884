//! Sharing out work among threads that each have their own scratch memory.

use std::sync::Mutex;

use crate::backend::cpu::Workers;

pub struct Team<'a, S> {
    pub workers: &'a Workers,
    /// One for each thread that may take part.
    pub members: &'a mut [S],
}

impl<S: Send> Team<'_, S> {
    /// Each thread takes the next item as soon as it is free.
    pub fn share<T>(
        &mut self,
        items: impl ExactSizeIterator<Item = T> + Send,
        job: impl Fn(&mut S, T) + Sync + Send,
    ) {
        let helpful = self.members.len().min(items.len());
        if helpful <= 1 {
            return items.for_each(|item| job(&mut self.members[0], item));
        }
        let items = Mutex::new(items);
        let next = || items.lock().expect("taking an item does not panic").next();
        self.workers.map(self.members[..helpful].iter_mut().collect(), |member| {
            while let Some(item) = next() {
                job(member, item);
            }
        });
    }
}
