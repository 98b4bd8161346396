//! The two versions of the provider protocol, and what each calls its methods.

/// A major version of the provider protocol.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Protocol {
    V5 = 5,
    V6 = 6,
}

impl Protocol {
    pub(crate) fn from_number(number: u32) -> Option<Self> {
        [Self::V5, Self::V6].into_iter().find(|protocol| *protocol as u32 == number)
    }
}

/// A method of the provider service.
#[derive(Clone, Copy)]
pub(crate) struct Method {
    v5: &'static str,
    v6: &'static str,
}

impl Method {
    pub(crate) fn path(self, protocol: Protocol) -> &'static str {
        match protocol {
            Protocol::V5 => self.v5,
            Protocol::V6 => self.v6,
        }
    }

    /// The name for messages, which is protocol 6's.
    pub(crate) fn name(self) -> &'static str {
        self.v6.rsplit_once('/').map_or(self.v6, |(_, name)| name)
    }
}

macro_rules! method {
    ($both:literal) => {
        method!($both, $both)
    };
    ($v5:literal, $v6:literal) => {
        Method { v5: concat!("/tfplugin5.Provider/", $v5), v6: concat!("/tfplugin6.Provider/", $v6) }
    };
}

pub(crate) const SCHEMAS: Method = method!("GetSchema", "GetProviderSchema");
pub(crate) const CALL_FUNCTION: Method = method!("CallFunction");
pub(crate) const VALIDATE_PROVIDER: Method = method!("PrepareProviderConfig", "ValidateProviderConfig");
pub(crate) const CONFIGURE: Method = method!("Configure", "ConfigureProvider");
pub(crate) const VALIDATE_MANAGED: Method = method!("ValidateResourceTypeConfig", "ValidateResourceConfig");
pub(crate) const VALIDATE_DATA: Method = method!("ValidateDataSourceConfig", "ValidateDataResourceConfig");
pub(crate) const VALIDATE_EPHEMERAL: Method = method!("ValidateEphemeralResourceConfig");
pub(crate) const UPGRADE: Method = method!("UpgradeResourceState");
pub(crate) const MOVE: Method = method!("MoveResourceState");
pub(crate) const READ: Method = method!("ReadResource");
pub(crate) const IMPORT: Method = method!("ImportResourceState");
pub(crate) const PLAN: Method = method!("PlanResourceChange");
pub(crate) const APPLY: Method = method!("ApplyResourceChange");
pub(crate) const READ_DATA: Method = method!("ReadDataSource");
pub(crate) const OPEN: Method = method!("OpenEphemeralResource");
pub(crate) const RENEW: Method = method!("RenewEphemeralResource");
pub(crate) const CLOSE: Method = method!("CloseEphemeralResource");
pub(crate) const STOP: Method = method!("Stop", "StopProvider");

/// Streams what the plugin prints. A plugin that nobody listens to blocks once its pipe is full.
pub(crate) const STREAM_STDIO: &str = "/plugin.GRPCStdio/StreamStdio";
/// Makes the plugin exit at once, dropping the calls in flight.
pub(crate) const SHUTDOWN: &str = "/plugin.GRPCController/Shutdown";

/// The messages of `proto/`.
#[allow(unreachable_pub)]
pub(crate) mod wire {
    include!(concat!(env!("OUT_DIR"), "/terrane.rs"));
}
