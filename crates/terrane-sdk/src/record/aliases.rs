//! Turns aliases into moves.

use terrane_model::{InstanceKey, Mode, ModuleInstance, ModulePath, ModuleStep, Move, ResourceAddr, TargetAddr};

use super::{Context, is_name};
use crate::handles::{Module, Target};
use crate::site::Site;

/// The innermost loop around what is in `module`, in each instance of which a move applies, and the way from there.
fn frame(module: &Module) -> (ModulePath, ModuleInstance) {
    let base = module.ancestry().find(|it| it.binder.is_some()).map(|it| it.path.clone()).unwrap_or_default();
    let below = module.path[base.len()..].iter().map(|name| ModuleStep { name: name.clone(), key: InstanceKey::None });
    (base, below.collect())
}

impl Context {
    pub(super) fn move_resource(&mut self, target: &Target, aliases: &[String], site: Site) {
        let (base, module) = frame(&target.module);
        let named = |name: &str| {
            let resource = ResourceAddr { name: name.into(), ..target.resource.clone() };
            TargetAddr { module: module.clone(), resource: Some((resource, InstanceKey::None)) }
        };
        self.chain(&base, aliases, &target.resource.name, named, site);
    }

    pub(super) fn move_module(&mut self, module: &Module, aliases: &[String], site: Site) {
        let (Some(parent), Some(name)) = (&module.parent, module.path.last()) else { return };
        let (base, above) = frame(parent);
        let named = |name: &str| TargetAddr { module: above.child(name, InstanceKey::None), resource: None };
        self.chain(&base, aliases, name, named, site);
    }

    /// Only one move may lead to an address, so each alias leads to the next, and the last to the name of today.
    fn chain(
        &mut self,
        base: &ModulePath,
        aliases: &[String],
        today: &str,
        named: impl Fn(&str) -> TargetAddr,
        site: Site,
    ) {
        let mut to = named(today);
        let mode = |addr: &TargetAddr| addr.resource.as_ref().map(|(resource, _)| resource.mode == Mode::Managed);
        for alias in aliases.iter().rev() {
            let from = if is_name(alias) { Some(named(alias)) } else { alias.parse().ok() };
            let Some(from) = from.filter(|from| mode(from) == mode(&to)) else {
                let detail = format!("The alias {alias:?} is neither a name nor an address like {}.", named(today));
                self.problems.push(site.error("Invalid option", detail));
                continue;
            };
            let to = std::mem::replace(&mut to, from.clone());
            self.moves.push(Move { module: base.clone(), from, to, span: Some(site.span()) });
        }
    }
}
