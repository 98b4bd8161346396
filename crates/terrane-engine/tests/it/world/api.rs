//! A stand-in for the way from a provider to its cloud when it reads: delay, rate limits, and what the provider makes of
//! a refusal. Its time is Tokio's paused one, so every run gives the same figures.

use std::time::Duration;

use parking_lot::Mutex;
use terrane_model::{Code, Diagnostic, InstanceAddr};
use tokio::time::{Instant, sleep};

#[derive(Clone, Copy, Default)]
pub(crate) enum Limit {
    #[default]
    None,
    /// Requests a second, with a burst of as many.
    Rate(u32),
    AtOnce(usize),
}

/// What the provider does when a request is refused.
#[derive(Clone, Copy, Default)]
pub(crate) enum OnRefusal {
    /// It sleeps for one to two seconds, and twice as long each further time, as the aws provider does.
    #[default]
    Retry,
    Fail,
    SayGone,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Manner {
    /// Of each of the three requests of a read. Without one, reads are answered at once.
    pub(crate) delay: Duration,
    pub(crate) limit: Limit,
    pub(crate) on_refusal: OnRefusal,
    /// Multiplies the delays of a read, given its address and a number from 0 to 1 by chance.
    pub(crate) stretch: Option<fn(&str, f64) -> f64>,
    /// The CPU time of a read, for each core.
    pub(crate) cpu_time: Duration,
    /// Every read of this address fails.
    pub(crate) forbidden: Option<&'static str>,
    /// The read of this address ends the provider's process.
    pub(crate) fatal: Option<&'static str>,
}

impl Manner {
    /// 150 ms for each request.
    pub(crate) fn distant() -> Self {
        Self { delay: Duration::from_millis(150), ..Self::default() }
    }
}

#[derive(Clone)]
pub(crate) struct Read {
    pub(crate) addr: String,
    pub(crate) began: Instant,
    pub(crate) ended: Option<Instant>,
}

/// What has been asked since the manner was set.
#[derive(Clone, Default)]
pub(crate) struct Log {
    pub(crate) reads: Vec<Read>,
    pub(crate) most_at_once: usize,
    requests: usize,
    refused: usize,
    at_once: usize,
    busy_until: Option<Instant>,
    chance: u64,
    has_crashed: bool,
}

impl Log {
    /// Sorted, and with repeats.
    pub(crate) fn addresses(&self) -> Vec<&str> {
        let mut all: Vec<_> = self.reads.iter().map(|read| read.addr.as_str()).collect();
        all.sort_unstable();
        all
    }

    pub(crate) fn first(&self, addr: &str) -> &Read {
        self.reads.iter().find(|read| read.addr == addr).unwrap()
    }

    pub(crate) fn share_refused(&self) -> f64 {
        self.refused as f64 / self.requests as f64
    }

    fn chance(&mut self) -> f64 {
        self.chance = self.chance.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (self.chance >> 40) as f64 / f64::from(1 << 24)
    }

    fn admits(&mut self, limit: Limit) -> bool {
        let now = Instant::now();
        let busy_until = self.busy_until.map_or(now, |until| until.max(now));
        let is_admitted = match limit {
            Limit::None => true,
            Limit::AtOnce(most) => self.at_once <= most,
            Limit::Rate(_) => busy_until - now <= Duration::from_secs(1),
        };
        if is_admitted && let Limit::Rate(rate) = limit {
            self.busy_until = Some(busy_until + Duration::from_secs(1) / rate);
        }
        self.requests += 1;
        self.refused += usize::from(!is_admitted);
        is_admitted
    }
}

#[derive(Default)]
pub(crate) struct Api {
    manner: Mutex<Manner>,
    log: Mutex<Log>,
}

impl Api {
    pub(crate) fn behave(&self, manner: Manner) {
        *self.manner.lock() = manner;
        *self.log.lock() = Log::default();
    }

    pub(crate) fn log(&self) -> Log {
        self.log.lock().clone()
    }

    pub(super) fn cpu_time_per_core(&self) -> Duration {
        self.manner.lock().cpu_time * self.log.lock().reads.iter().filter(|read| read.ended.is_some()).count() as u32
    }

    /// Whether the provider sees the object, if it is there.
    pub(super) async fn read(&self, addr: &InstanceAddr) -> Result<bool, Diagnostic> {
        let addr = addr.to_string();
        let manner = *self.manner.lock();
        let crash = |detail| Diagnostic::error("Plugin did not respond", detail).with_code(Code::ProviderCrash);
        let index = {
            let mut log = self.log.lock();
            log.at_once += 1;
            log.most_at_once = log.most_at_once.max(log.at_once);
            log.reads.push(Read { addr: addr.clone(), began: Instant::now(), ended: None });
            if manner.fatal == Some(&addr) {
                log.has_crashed = true;
                return Err(crash("A stack trace."));
            }
            log.reads.len() - 1
        };
        let is_admitted = manner.delay.is_zero() || self.requests(manner, &addr).await;
        let mut log = self.log.lock();
        log.at_once -= 1;
        log.reads[index].ended = Some(Instant::now());
        match manner.on_refusal {
            _ if log.has_crashed => Err(crash("Its process has ended.")),
            _ if manner.forbidden == Some(&addr) => Err(Diagnostic::error("Forbidden", addr)),
            OnRefusal::Fail if !is_admitted => Err(Diagnostic::error("Too many requests", addr)),
            _ => Ok(is_admitted),
        }
    }

    async fn requests(&self, manner: Manner, addr: &str) -> bool {
        let stretch = manner.stretch.map_or(1.0, |stretch| stretch(addr, self.log.lock().chance()));
        for _ in 0..3 {
            for retries in 0.. {
                let is_admitted = self.log.lock().admits(manner.limit);
                sleep(manner.delay.mul_f64(stretch)).await;
                if is_admitted {
                    break;
                }
                let OnRefusal::Retry = manner.on_refusal else { return false };
                let pause = Duration::from_secs(1 << retries.min(5)).mul_f64(1.0 + self.log.lock().chance());
                sleep(pause).await;
            }
        }
        true
    }
}
