//! Huffman codes whose words have a greatest length.

/// A canonical code, which the lengths of its words decide. A symbol that is not used has length zero.
pub(super) struct Code {
    lengths: Vec<u8>,
    /// With the first bit lowest, as they are written.
    words: Vec<u16>,
}

/// An entry in one round of package-merge. On equal weights Go takes the package first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Entry {
    Package,
    Symbol,
}

impl Code {
    pub(super) fn with_lengths(lengths: Vec<u8>) -> Self {
        let mut words = vec![0; lengths.len()];
        let mut next = 0u32;
        for length in 1..=15 {
            next <<= 1;
            for (word, _) in words.iter_mut().zip(&lengths).filter(|(_, own)| **own == length) {
                *word = (next.reverse_bits() >> (32 - length)) as u16;
                next += 1;
            }
        }
        Self { lengths, words }
    }

    /// The shortest code for symbols with these `counts`, by the package-merge algorithm.
    pub(super) fn optimal(counts: &[usize], longest: usize) -> Self {
        let mut rarest_first: Vec<_> = (0..counts.len()).filter(|&symbol| counts[symbol] > 0).collect();
        rarest_first.sort_by_key(|&symbol| counts[symbol]);

        let mut rounds: Vec<Vec<(usize, Entry)>> = Vec::new();
        for _ in 0..longest.min(rarest_first.len().saturating_sub(1)).max(1) {
            let pairs = rounds.last().into_iter().flat_map(|last| last.chunks_exact(2));
            let mut round: Vec<_> = pairs.map(|pair| (pair[0].0 + pair[1].0, Entry::Package)).collect();
            round.extend(rarest_first.iter().map(|&symbol| (counts[symbol], Entry::Symbol)));
            round.sort_unstable();
            rounds.push(round);
        }

        // A symbol's word has one bit for each round in which it is among the chosen entries.
        let mut lengths = vec![0; counts.len()];
        let mut chosen = (2 * rarest_first.len()).saturating_sub(2).max(rarest_first.len());
        for round in rounds.iter().rev() {
            let symbols = round[..chosen].iter().filter(|(_, entry)| *entry == Entry::Symbol).count();
            for &symbol in rarest_first[..symbols].iter() {
                lengths[symbol] += 1;
            }
            chosen = 2 * (chosen - symbols);
        }
        Self::with_lengths(lengths)
    }

    /// The lengths of the words, up to the last symbol that is used.
    pub(super) fn used_lengths(&self) -> &[u8] {
        &self.lengths[..self.lengths.iter().rposition(|&length| length > 0).map_or(0, |last| last + 1)]
    }

    pub(super) fn length(&self, symbol: usize) -> usize {
        self.lengths[symbol].into()
    }

    pub(super) fn word(&self, symbol: usize) -> usize {
        self.words[symbol].into()
    }

    /// How many bits the symbols with these `counts` take.
    pub(super) fn cost(&self, counts: &[usize]) -> usize {
        counts.iter().enumerate().map(|(symbol, count)| count * self.length(symbol)).sum()
    }
}
