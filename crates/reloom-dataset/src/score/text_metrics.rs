//! How much an answer's text is like the reference's, by the measures that papers report. Each goes from 0 to 1.

use std::collections::HashMap;

use rapidfuzz::distance::levenshtein;

/// BLEU, chrF and edit similarity.
pub fn all(answer: &str, reference: &str) -> [f64; 3] {
    let [answer, reference] = [answer, reference].map(str::trim);
    if answer.is_empty() || reference.is_empty() {
        return [0.0; 3];
    }
    let grams = |text: &str| chrf::N6::from(text.replace(char::is_whitespace, "").as_str());
    let similarity = levenshtein::normalized_similarity(answer.chars(), reference.chars());
    [bleu(answer, reference), chrf::chrf(2.0, &grams(answer), &grams(reference)), similarity]
        .map(|it| (it * 1e6).round() / 1e6)
}

/// sacreBLEU's `sentence_bleu`. The crate `bleuscore` keeps the last 65,536 texts and their tokens, which is gigabytes.
fn bleu(answer: &str, reference: &str) -> f64 {
    let [answer, reference] = [answer, reference].map(words);
    let orders = answer.len().min(4);
    let (mut logarithms, mut smoothing) = (0.0, 1.0);
    for order in 1..=orders {
        let mut counts: HashMap<&[&str], [usize; 2]> = HashMap::new();
        for (side, words) in [&answer, &reference].into_iter().enumerate() {
            words.windows(order).for_each(|gram| counts.entry(gram).or_default()[side] += 1);
        }
        let matches = match counts.values().map(|&[own, wanted]| own.min(wanted)).sum::<usize>() {
            0 if order == 1 => return 0.0,
            0 => {
                smoothing /= 2.0;
                smoothing
            }
            count => count as f64,
        };
        logarithms += (matches / (answer.len() + 1 - order) as f64).ln();
    }
    (logarithms / orders as f64 + (1.0 - reference.len() as f64 / answer.len() as f64).min(0.0)).exp()
}

/// As the tokeniser `13a` has them: punctuation stands alone, but for `'`, `-` after no digit, and `.` or `,` in a number.
fn words(text: &str) -> Vec<&str> {
    let mut words = Vec::new();
    for piece in text.split_whitespace() {
        let (bytes, mut start) = (piece.as_bytes(), 0);
        let is_digit = |at: usize| bytes.get(at).is_some_and(u8::is_ascii_digit);
        for (at, &byte) in bytes.iter().enumerate() {
            let stands_alone = match byte {
                b'\'' => false,
                b'-' => is_digit(at.wrapping_sub(1)),
                b'.' | b',' => !(is_digit(at.wrapping_sub(1)) && is_digit(at + 1)),
                _ => byte.is_ascii_punctuation(),
            };
            if stands_alone {
                words.extend([&piece[start..at], &piece[at..=at]]);
                start = at + 1;
            }
        }
        words.push(&piece[start..]);
    }
    words.retain(|it| !it.is_empty());
    words
}

#[cfg(test)]
mod tests {
    /// The values are those of `sentence_bleu` and `sentence_chrf(eps_smoothing=True)` in sacreBLEU, and of RapidFuzz.
    #[test]
    fn agrees_with_the_usual_tools() {
        let reference = "__global__ void k(float* y, int n) {\n  int i = threadIdx.x;\n  if (i < n-1) y[i] *= 2.5f;\n}";
        let answer = "__global__ void k(float *out, int n) {\n  if (threadIdx.x < n - 1) out[threadIdx.x] *= 2.5f;\n}";
        assert_eq!(super::all(answer, reference), [0.507258, 0.649381, 0.655914]);
        assert_eq!(super::all("y = 1;", reference), [0.000043, 0.012077, 0.066667]);
        assert_eq!(super::all(reference, reference), [1.0; 3]);
    }
}
