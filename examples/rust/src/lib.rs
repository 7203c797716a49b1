/// Every fourth year is a leap year, except centuries that 400 does not divide.
pub fn is_leap(year: u32) -> bool {
    year % 4 == 0 && (year % 100 != 0 || year % 400 != 0)
}

#[cfg(test)]
mod tests {
    use super::is_leap;

    #[test]
    fn ordinary_years() {
        assert!(is_leap(2024));
        assert!(!is_leap(2023));
    }

    #[test]
    fn centuries() {
        assert!(is_leap(2000));
        assert!(!is_leap(1900));
    }
}
