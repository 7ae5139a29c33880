//! Python and ECMAScript print the same shortest digits for a double, and lay them out differently.

/// As `repr` prints a finite float.
pub(super) fn python(number: f64) -> String {
    let sign = if number.is_sign_negative() { "-" } else { "" };
    let (digits, exponent) = shortest(number);
    if (-4..16).contains(&exponent) {
        let plain = positional(&digits, exponent);
        format!("{sign}{plain}{}", if plain.contains('.') { "" } else { ".0" })
    } else {
        format!("{sign}{}e{exponent:+03}", positional(&digits, 0))
    }
}

/// As RFC 8785 section 3.2.2.3 prints a finite number.
pub(super) fn ecmascript(number: f64) -> String {
    let sign = if number < 0.0 { "-" } else { "" };
    let (digits, exponent) = shortest(number);
    if (-6..21).contains(&exponent) {
        format!("{sign}{}", positional(&digits, exponent))
    } else {
        format!("{sign}{}e{exponent:+}", positional(&digits, 0))
    }
}

/// The significant digits, and the power of ten of the first. `ryu` breaks ties to even, as both
/// languages do and the standard library does not.
fn shortest(number: f64) -> (String, i32) {
    if number == 0.0 {
        return ("0".into(), 0);
    }
    let mut buffer = ryu::Buffer::new();
    let text = buffer.format_finite(number.abs());
    let (mantissa, exponent) = text.split_once('e').unwrap_or((text, "0"));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let digits = [whole, fraction].concat();
    let zeros = digits.len() - digits.trim_start_matches('0').len();
    let exponent: i32 = exponent.parse().expect("ryu prints a decimal exponent");
    (digits.trim_matches('0').into(), exponent + whole.len() as i32 - 1 - zeros as i32)
}

fn positional(digits: &str, exponent: i32) -> String {
    match usize::try_from(exponent).map(|exponent| exponent + 1) {
        Err(_) => format!("0.{}{digits}", "0".repeat((-exponent - 1) as usize)),
        Ok(whole) if whole >= digits.len() => format!("{digits:0<whole$}"),
        Ok(whole) => format!("{}.{}", &digits[..whole], &digits[whole..]),
    }
}
