//! Arithmetic on IP addresses and prefixes.

use std::fmt;
use std::net::{Ipv4Addr, Ipv6Addr};

use terrane_model::value::{Type, Value};

use super::function::{Call, Function, Group, Outcome, bad_argument, failed, number, string};

pub(super) fn functions() -> Group {
    let containing = [string("containing_prefix"), string("contained_ip_or_prefix")];
    vec![
        ("cidrcontains", Function::new(containing, Type::Bool, contains).nullable()),
        ("cidrhost", Function::new([string("prefix"), number("hostnum")], Type::String, host)),
        ("cidrnetmask", Function::new([string("prefix")], Type::String, netmask)),
        ("cidrsubnet", Function::new([string("prefix"), number("newbits"), number("netnum")], Type::String, subnet)),
        ("cidrsubnets", Function::new([string("prefix")], Type::list(Type::String), subnets).rest(number("newbits"))),
    ]
}

/// The addresses whose first `length` bits, of 32 or 128, are those of `first`.
#[derive(Clone, Copy)]
struct Network {
    first: u128,
    length: u32,
    bits: u32,
}

/// The largest number that fits in `bits`.
fn ones(bits: u32) -> u128 {
    u128::MAX.checked_shr(128 - bits).unwrap_or(0)
}

fn decimal<T: std::str::FromStr>(text: &str) -> Option<T> {
    // Rust's parser takes a plus sign.
    if text.starts_with('+') { None } else { text.parse().ok() }
}

impl Network {
    /// One address. Unlike `Ipv4Addr`, the language takes leading zeros, and reads them as decimal.
    fn address(text: &str) -> Option<Network> {
        if text.contains(':') {
            return Some(Network { first: text.parse::<Ipv6Addr>().ok()?.to_bits(), length: 128, bits: 128 });
        }
        let octets: [u8; 4] = text.split('.').map(decimal).collect::<Option<Vec<_>>>()?.try_into().ok()?;
        Some(Network { first: u32::from_be_bytes(octets).into(), length: 32, bits: 32 })
    }

    fn prefix(text: &str) -> Option<Network> {
        let (address, length) = text.split_once('/')?;
        let Network { first, bits, .. } = Network::address(address)?;
        let length = decimal(length).filter(|&length| length <= bits)?;
        Some(Network { first: first & !ones(bits - length), length, bits })
    }

    fn argument(call: &Call<'_>) -> Outcome<Network> {
        Network::prefix(call.str(0)).ok_or_else(|| bad_argument(0, format!("invalid CIDR address: {}", call.quoted(0))))
    }

    fn last(self) -> u128 {
        self.first | ones(self.bits - self.length)
    }

    /// The same addresses as IPv4, if they are IPv4 addresses mapped into IPv6.
    fn unmapped(self) -> Network {
        let mapped = self.first >> 32 == 0xffff && self.length >= 96;
        if mapped { Network { first: self.first & ones(32), length: self.length - 96, bits: 32 } } else { self }
    }

    fn address_text(self, address: u128) -> String {
        match (Network { first: address, length: self.bits, ..self }).unmapped() {
            Network { first, bits: 32, .. } => Ipv4Addr::from_bits(first as u32).to_string(),
            _ => Ipv6Addr::from_bits(address).to_string(),
        }
    }

    /// This network's prefix length plus the argument at `index`.
    fn extended(self, call: &Call<'_>, index: usize) -> Outcome<u32> {
        let room = self.bits - self.length;
        let extra = u32::try_from(call.integer(index)?).ok().filter(|&extra| extra <= room);
        let too_long =
            || bad_argument(index, format!("the prefix can be extended by 0 to {} bits", call.show(0, room)));
        Ok(self.length + extra.ok_or_else(too_long)?)
    }
}

impl fmt::Display for Network {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.address_text(self.first), self.unmapped().length)
    }
}

/// The absolute value of the argument at `index`, if it fits.
fn magnitude(call: &Call<'_>, index: usize) -> Outcome<Option<u128>> {
    let digits = call.number(index).digits_in_radix(10);
    Ok(digits.ok_or_else(|| bad_argument(index, "a whole number is required"))?.parse().ok())
}

fn contains(call: &Call<'_>) -> Outcome {
    let outer = Network::argument(call)?.unmapped();
    let inner = Network::address(call.str(1)).or_else(|| Network::prefix(call.str(1)));
    let inner =
        inner.ok_or_else(|| bad_argument(1, format!("invalid IP address or prefix: {}", call.quoted(1))))?.unmapped();
    if inner.bits != outer.bits {
        return Err(failed(format!("address family mismatch: {} and {}", call.quoted(0), call.quoted(1))));
    }
    Ok((outer.first <= inner.first && inner.last() <= outer.last()).into())
}

fn host(call: &Call<'_>) -> Outcome {
    let network = Network::argument(call)?;
    let from_end = call.number(1).is_negative();
    let offset = magnitude(call, 1)?.map(|count| count - u128::from(from_end));
    let offset = offset
        .filter(|&offset| offset <= network.last() - network.first)
        .ok_or_else(|| failed(format!("{} has no host numbered {}", call.quoted(0), call.show(1, call.number(1)))))?;
    Ok(network.address_text(if from_end { network.last() - offset } else { network.first + offset }).into())
}

fn netmask(call: &Call<'_>) -> Outcome {
    match Network::argument(call)? {
        network @ Network { bits: 32, .. } => Ok(network.address_text(ones(32) ^ ones(32 - network.length)).into()),
        _ => Err(failed(format!("IPv6 addresses cannot have a netmask: {}", call.quoted(0)))),
    }
}

fn subnet(call: &Call<'_>) -> Outcome {
    let network = Network::argument(call)?;
    let length = network.extended(call, 1)?;
    let fits = |&number: &u128| number <= ones(length - network.length) && !call.number(2).is_negative();
    let number = magnitude(call, 2)?.filter(fits).ok_or_else(|| {
        let extra = call.show(1, call.number(1));
        let number = call.show(2, call.number(2));
        failed(format!("a prefix extended by {extra} bits has no subnet numbered {number}"))
    })?;
    let first = network.first | number.checked_shl(network.bits - length).unwrap_or(0);
    Ok(Network { first, length, ..network }.to_string().into())
}

fn subnets(call: &Call<'_>) -> Outcome {
    let network = Network::argument(call)?;
    let mut free = Some(network.first);
    let allocate = |index| {
        let length = network.extended(call, index)?;
        if !(1..=32).contains(&(length - network.length)) {
            return Err(bad_argument(index, "the prefix must be extended by 1 to 32 bits"));
        }
        let hosts = ones(network.bits - length);
        let first = free
            .and_then(|free| free.checked_add(hosts))
            .map(|end| end & !hosts)
            .filter(|&first| first <= network.last());
        let first = first.ok_or_else(|| bad_argument(index, "not enough remaining address space for this subnet"))?;
        free = (first | hosts).checked_add(1);
        Ok(Network { first, length, ..network }.to_string().into())
    };
    Ok(Value::list(Type::String, (1..call.args.len()).map(allocate).collect::<Outcome<Vec<_>>>()?))
}
