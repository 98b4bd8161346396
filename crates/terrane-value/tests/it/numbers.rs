//! The edges of numbers.

use terrane_value::{Number, NumberError};

#[test]
fn exponents_are_limited() {
    for text in ["1e20000", "1e-20000", "1e999999999", &"9".repeat(70_000)] {
        assert_eq!(text.parse::<Number>(), Err(NumberError::OutOfRange));
    }
    assert_eq!("1e9999999999".parse::<Number>(), Err(NumberError::Invalid));
    assert_eq!("1e19000".parse::<Number>().unwrap().to_string().len(), 19_001);
}

#[test]
fn the_nearest_float_is_found_at_the_ends_of_its_range() {
    for text in ["4.9e-324", "2.2250738585072011e-308", "1.7976931348623157e308", "1e400", "-1e-400", "0.1"] {
        let nearest = text.parse::<Number>().unwrap().to_f64();
        assert_eq!(nearest.to_bits(), text.parse::<f64>().unwrap().to_bits(), "{text}");
    }
}
