//! What `LOCK TABLES` excludes. A server refuses XA to a connection that holds table locks, so the
//! proxy keeps them itself, and a locked table's writes stay atomic across hosts.

use std::collections::{BTreeSet, HashMap};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use smallvec::SmallVec;

/// A table, by [`crate::catalog::TableInfo::identity`], and whether it is written.
pub type Access = (u64, bool);

type Accesses = SmallVec<[Access; 4]>;

/// Those of all sessions.
#[derive(Default)]
pub struct TableLocks {
    /// Not 0 if there are claims here or elsewhere. Until then, statements need no shared lock.
    claim_count: AtomicUsize,
    board: Mutex<Board>,
}

#[derive(Default)]
struct Board {
    sessions: Vec<Weak<Usage>>,
    /// Oldest first.
    claims: Vec<Claim>,
    /// The backend connection by which this proxy watches the others.
    own_seat: u64,
    elsewhere: Option<Elsewhere>,
}

/// The WRITE locks of other proxies. A locker is known by its backend connection.
#[derive(Default)]
struct Elsewhere {
    lockers: BTreeSet<u64>,
    /// The lockers whose tables no session here uses any more.
    heeded: BTreeSet<u64>,
    /// Who holds each table that is wanted here; `None` until the backend has been asked.
    holders: HashMap<u64, Option<u64>>,
}

struct Claim {
    owner: Arc<Usage>,
    tables: Vec<Access>,
    is_granted: bool,
    /// Whether the backends and the other proxies have agreed too.
    is_held: bool,
    locker: Option<u64>,
}

/// What one session's statement or transaction has used.
#[derive(Default)]
struct Usage(Mutex<Accesses>);

/// One session's part.
pub struct LockSeat {
    locks: Arc<TableLocks>,
    usage: Arc<Usage>,
}

/// A session's claim, which ends when this is dropped.
pub struct LockTicket(LockSeat);

fn conflict(some: &[Access], others: &[Access]) -> bool {
    some.iter().any(|a| others.iter().any(|b| a.0 == b.0 && (a.1 || b.1)))
}

impl Elsewhere {
    /// `is_under_way` is for a transaction that a locker may be waiting for.
    fn admits(&mut self, tables: &[Access], is_under_way: bool) -> bool {
        let is_barred = |(table, _): &&Access| match *self.holders.entry(*table).or_default() {
            Some(holder) => self.heeded.contains(&holder) || self.lockers.contains(&holder) && !is_under_way,
            None => true,
        };
        tables.iter().filter(is_barred).count() == 0
    }
}

impl Board {
    fn tables_in_use(&self) -> Vec<u64> {
        let held = self.claims.iter().filter(|claim| claim.is_held).flat_map(|claim| claim.tables.clone());
        let used = self.sessions.iter().filter_map(Weak::upgrade).flat_map(|usage| usage.0.lock().clone());
        held.chain(used).map(|(table, _)| table).collect()
    }
}

impl TableLocks {
    fn publish(&self, board: &Board) {
        self.claim_count.store(board.claims.len() + usize::from(board.elsewhere.is_some()), Ordering::SeqCst);
    }

    pub fn own_seat(&self) -> u64 {
        self.board.lock().own_seat
    }

    pub fn sit(&self, seat: u64) {
        self.board.lock().own_seat = seat;
    }

    /// Lets no statement in before the next [`Self::note_lockers`].
    pub fn hold_until_told(&self) {
        let mut board = self.board.lock();
        board.elsewhere = Some(Elsewhere::default());
        self.publish(&board);
    }

    /// Takes the lockers of all proxies. Returns how many are elsewhere, and the tables whose holders must be told.
    pub fn note_lockers(&self, mut lockers: BTreeSet<u64>) -> (usize, Vec<u64>) {
        let mut board = self.board.lock();
        lockers.retain(|&locker| board.claims.iter().all(|claim| claim.locker != Some(locker)));
        let mut elsewhere = board.elsewhere.take().unwrap_or_default();
        if elsewhere.lockers != lockers {
            elsewhere.heeded.retain(|locker| lockers.contains(locker));
            elsewhere.holders.values_mut().for_each(|holder| *holder = None);
            elsewhere.lockers = lockers;
        }
        board.elsewhere = Some(elsewhere).filter(|elsewhere| !elsewhere.lockers.is_empty());
        // First, so that a statement either is found in use or finds the lockers.
        self.publish(&board);
        let in_use = if board.elsewhere.is_some() { board.tables_in_use() } else { Vec::new() };
        let Some(Elsewhere { lockers, holders, .. }) = &mut board.elsewhere else { return (0, Vec::new()) };
        for table in in_use {
            holders.entry(table).or_default();
        }
        (
            lockers.len(),
            holders.iter().filter(|(_, holder)| holder.is_none()).map(|(table, _)| *table).collect(),
        )
    }

    pub fn note_holders(&self, holders: impl Iterator<Item = (u64, u64)>) {
        if let Some(elsewhere) = &mut self.board.lock().elsewhere {
            elsewhere.holders.extend(holders.map(|(table, holder)| (table, Some(holder))));
        }
    }

    /// The lockers whose tables no session uses. From now on, none will.
    pub fn heed_lockers(&self) -> BTreeSet<u64> {
        let mut board = self.board.lock();
        let is_due = board.elsewhere.as_ref().is_some_and(|each| each.heeded != each.lockers);
        let in_use = if is_due { board.tables_in_use() } else { Vec::new() };
        let Some(Elsewhere { lockers, heeded, holders }) = &mut board.elsewhere else {
            return BTreeSet::new();
        };
        let is_clear = |locker: &&u64| {
            in_use
                .iter()
                .all(|table| holders.get(table).copied().flatten().is_some_and(|holder| holder != **locker))
        };
        heeded.extend(lockers.iter().filter(is_clear));
        heeded.clone()
    }

    pub fn seat(self: &Arc<Self>) -> LockSeat {
        let (usage, mut board) = (Arc::default(), self.board.lock());
        if board.sessions.len() == board.sessions.capacity() {
            board.sessions.retain(|session| session.strong_count() > 0);
            let live = board.sessions.len();
            board.sessions.reserve(live);
        }
        board.sessions.push(Arc::downgrade(&usage));
        LockSeat { locks: self.clone(), usage }
    }
}

impl LockSeat {
    /// Notes that the session uses these tables. Returns false, with nothing noted, if it must wait.
    #[inline]
    pub fn try_enter(&self, tables: impl Iterator<Item = Access> + Clone) -> bool {
        // A claim that is made after this check finds the note.
        let mut used = self.usage.0.lock();
        if self.locks.claim_count.load(Ordering::SeqCst) > 0 {
            drop(used);
            return self.try_enter_past_claims(tables.collect());
        }
        for table in tables {
            if !used.contains(&table) {
                used.push(table);
            }
        }
        true
    }

    #[cold]
    fn try_enter_past_claims(&self, mut tables: Accesses) -> bool {
        let mut board = self.locks.board.lock();
        let mut used = self.usage.0.lock();
        tables.retain(|table| !used.contains(table));
        // A claim that is still waiting may be waiting for this session.
        let blocks =
            |claim: &Claim| (claim.is_granted || used.is_empty()) && conflict(&claim.tables, &tables);
        let is_locker = board.claims.iter().any(|claim| self.owns(claim) && claim.is_held);
        let is_free = !board.claims.iter().filter(|claim| !self.owns(claim)).any(blocks)
            && (is_locker
                || board.elsewhere.as_mut().is_none_or(|each| each.admits(&tables, !used.is_empty())));
        if is_free {
            used.extend(tables);
        }
        is_free
    }

    /// For the end of a statement or transaction.
    #[inline]
    pub fn leave(&self) {
        self.usage.0.lock().clear();
    }

    /// Joins the queue. The session must hold no other ticket.
    pub fn claim(&self, tables: Vec<Access>) -> LockTicket {
        self.leave();
        let mut board = self.locks.board.lock();
        board.claims.push(Claim {
            owner: self.usage.clone(),
            tables,
            is_granted: false,
            is_held: false,
            locker: None,
        });
        self.locks.publish(&board);
        LockTicket(Self { locks: self.locks.clone(), usage: self.usage.clone() })
    }

    fn owns(&self, claim: &Claim) -> bool {
        Arc::ptr_eq(&claim.owner, &self.usage)
    }
}

impl LockTicket {
    fn position(&self, board: &Board) -> usize {
        board.claims.iter().position(|claim| self.0.owns(claim)).expect("a ticket has its claim")
    }

    /// Takes the locks within this proxy, if no earlier claim, statement or transaction is in their way.
    pub fn try_grant(&self) -> bool {
        let board = &mut *self.0.locks.board.lock();
        let position = self.position(board);
        let wanted = &board.claims[position].tables;
        let mut sessions = board.sessions.iter().filter_map(Weak::upgrade);
        let is_free = !board.claims[..position].iter().any(|claim| conflict(&claim.tables, wanted))
            && !sessions.any(|usage| conflict(&usage.0.lock(), wanted))
            && board.elsewhere.as_mut().is_none_or(|each| each.admits(wanted, false));
        board.claims[position].is_granted = is_free;
        is_free
    }

    /// Names the backend connection that holds its WRITE locks against other proxies.
    pub fn lock_through(&self, locker: u64) {
        let board = &mut *self.0.locks.board.lock();
        let position = self.position(board);
        board.claims[position].locker = Some(locker);
    }

    /// Has other proxies' lockers wait for this claim. `false` if one of them has come first,
    /// and `None` until that is known.
    pub fn try_hold(&self) -> Option<bool> {
        let board = &mut *self.0.locks.board.lock();
        let position = self.position(board);
        let claim = &mut board.claims[position];
        let Some(elsewhere) = &mut board.elsewhere else {
            claim.is_held = true;
            return Some(true);
        };
        claim.is_held = elsewhere.admits(&claim.tables, false);
        claim.tables.iter().all(|(table, _)| elsewhere.holders[table].is_some()).then_some(claim.is_held)
    }
}

impl Drop for LockTicket {
    fn drop(&mut self) {
        let mut board = self.0.locks.board.lock();
        board.claims.retain(|claim| !self.0.owns(claim));
        self.0.locks.publish(&board);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_claim_waits_for_transactions_and_holds_back_new_work() {
        let locks = Arc::new(TableLocks::default());
        let [locker, running, new] = [(); 3].map(|()| locks.seat());
        let enters = |seat: &LockSeat, access| seat.try_enter([access].into_iter());
        assert!(enters(&running, (1, true)));
        let ticket = locker.claim(vec![(1, false), (2, true)]);
        assert!(!ticket.try_grant());
        assert!(!enters(&new, (2, false)) && enters(&running, (2, false)));
        running.leave();
        assert!(ticket.try_grant() && enters(&locker, (2, true)));
        assert!(enters(&new, (1, false)) && !enters(&new, (1, true)) && !enters(&new, (2, false)));
        drop(ticket);
        assert!(enters(&new, (1, true)));
    }
}
