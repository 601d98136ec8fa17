//! Wakes threads that wait for news.

use std::{
    sync::{Condvar, Mutex, PoisonError},
    time::Duration,
};

use crate::lock;

#[derive(Default)]
pub struct Bell {
    rings: Mutex<u64>,
    rung: Condvar,
}

impl Bell {
    pub fn ring(&self) {
        *lock(&self.rings) += 1;
        self.rung.notify_all();
    }

    /// Returns at once if it has rung since the call that last set `heard`.
    pub fn wait(&self, heard: &mut u64, longest: Duration) {
        let woken =
            self.rung.wait_timeout_while(lock(&self.rings), longest, |rings| rings == heard);
        *heard = *woken.unwrap_or_else(PoisonError::into_inner).0;
    }
}
