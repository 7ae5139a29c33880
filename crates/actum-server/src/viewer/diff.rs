//! What changed between two texts, line by line.

/// Past this many pairs of differing lines, all the old are shown removed and all the new added.
const MAX_PAIRS: usize = 4 << 20;

/// How many unchanged lines are kept beside a change.
const CONTEXT: usize = 3;

/// Each line to show and its class: `same`, `removed`, `added`, or `skipped` for those left out.
pub fn lines(old: &str, new: &str) -> Vec<(&'static str, String)> {
    let (old, new): (Vec<_>, Vec<_>) = (old.lines().collect(), new.lines().collect());
    let start = old.iter().zip(&new).take_while(|(a, b)| a == b).count();
    let ends = old[start..].iter().rev().zip(new[start..].iter().rev());
    let end = ends.take_while(|(a, b)| a == b).count();
    let mut all: Vec<_> = old[..start].iter().map(|line| (' ', *line)).collect();
    all.extend(edits(&old[start..old.len() - end], &new[start..new.len() - end]));
    all.extend(old[old.len() - end..].iter().map(|line| (' ', *line)));

    let mut shown = Vec::new();
    for (at, (sign, line)) in all.iter().enumerate() {
        let near = &all[at.saturating_sub(CONTEXT)..all.len().min(at + CONTEXT + 1)];
        let class = match sign {
            '-' => "removed",
            '+' => "added",
            _ if near.iter().any(|(sign, _)| *sign != ' ') => "same",
            _ if matches!(shown.last(), Some(("skipped", _))) => continue,
            _ => "skipped",
        };
        shown.push((class, if class == "skipped" { "⋯".into() } else { format!("{sign} {line}") }));
    }
    shown
}

/// The edits around a longest common subsequence.
fn edits<'a>(old: &[&'a str], new: &[&'a str]) -> Vec<(char, &'a str)> {
    let (mut edits, mut a, mut b) = (Vec::new(), 0, 0);
    if (1..=MAX_PAIRS).contains(&old.len().saturating_mul(new.len())) {
        let width = new.len() + 1;
        let mut common = vec![0u16; (old.len() + 1) * width];
        for (a, b) in (0..old.len()).rev().flat_map(|a| (0..new.len()).rev().map(move |b| (a, b))) {
            common[a * width + b] = match old[a] == new[b] {
                true => common[(a + 1) * width + b + 1] + 1,
                false => common[(a + 1) * width + b].max(common[a * width + b + 1]),
            };
        }
        while a < old.len() && b < new.len() {
            let sign = match common[(a + 1) * width + b] >= common[a * width + b + 1] {
                _ if old[a] == new[b] => ' ',
                true => '-',
                false => '+',
            };
            edits.push((sign, if sign == '+' { new[b] } else { old[a] }));
            (a, b) = (a + usize::from(sign != '+'), b + usize::from(sign != '-'));
        }
    }
    edits.extend(old[a..].iter().map(|line| ('-', *line)));
    edits.extend(new[b..].iter().map(|line| ('+', *line)));
    edits
}
