//! Gives a kernel the symbol that nvcc would: HIP's `float4` is a template's instance, and CUDA's a plain struct.

/// The letter of each element type, and its name in a vector's.
const ELEMENTS: &[(char, &str)] = &[
    ('c', "char"),
    ('h', "uchar"),
    ('s', "short"),
    ('t', "ushort"),
    ('i', "int"),
    ('j', "uint"),
    ('l', "long"),
    ('m', "ulong"),
    ('x', "longlong"),
    ('y', "ulonglong"),
    ('f', "float"),
    ('d', "double"),
];
const VECTOR: &str = "HIP_vector_type";
const RENAMED: &[(&str, &str)] = &[("__hip_bfloat16", "__nv_bfloat16"), ("__hip_bfloat162", "__nv_bfloat162")];
const MAX_DEPTH: usize = 32;

#[derive(Clone, PartialEq)]
enum Type {
    Builtin(char),
    Named(String),
    /// A pointer, a reference or qualifiers, by their letters.
    Wrapped(String, Box<Type>),
}

/// `None` if it is the same, or if the name has a namespace, a template or anything else beyond plain parameters.
pub fn cuda_symbol(symbol: &str) -> Option<String> {
    let mut rest = symbol.strip_prefix("_Z")?;
    let (name, mut read, mut written) = (take_name(&mut rest)?, Vec::new(), Vec::new());
    let mut renamed = format!("_Z{}{name}", name.len());
    while !rest.is_empty() {
        write_type(&take_type(&mut rest, &mut read, 0)?, &mut written, &mut renamed);
    }
    (renamed != symbol).then_some(renamed)
}

fn take_name<'a>(rest: &mut &'a str) -> Option<&'a str> {
    let (digits, text) = rest.split_at(rest.find(|it: char| !it.is_ascii_digit())?);
    let name;
    (name, *rest) = text.split_at_checked(digits.parse().ok()?)?;
    Some(name)
}

/// `seen` has what later types may refer back to.
fn take_type(rest: &mut &str, seen: &mut Vec<Type>, depth: usize) -> Option<Type> {
    let first = rest.chars().next().filter(|it| it.is_ascii() && depth < MAX_DEPTH)?;
    let found = match first {
        'P' | 'R' | 'r' | 'V' | 'K' => {
            let length = if matches!(first, 'P' | 'R') { 1 } else { rest.find(|it| !"rVK".contains(it))? };
            let letters;
            (letters, *rest) = rest.split_at(length);
            let wrapped = Type::Wrapped(letters.into(), Box::new(take_type(rest, seen, depth + 1)?));
            seen.push(wrapped.clone());
            return Some(wrapped);
        }
        'S' => {
            let digits;
            (digits, *rest) = rest[1..].split_once('_')?;
            seen.get(if digits.is_empty() { 0 } else { usize::from_str_radix(digits, 36).ok()?.checked_add(1)? })?
                .clone()
        }
        '1'..='9' => {
            let name = take_name(rest)?;
            seen.push(Type::Named(RENAMED.iter().find(|&&(old, _)| old == name).map_or(name, |&(_, new)| new).into()));
            seen.last()?.clone()
        }
        'a'..='t' | 'v'..='y' => {
            *rest = &rest[1..];
            Type::Builtin(first)
        }
        _ => return None,
    };
    if found != Type::Named(VECTOR.into()) {
        return Some(found);
    }
    let arguments;
    (arguments, *rest) = rest.strip_prefix('I')?.split_once("EE")?;
    let (_, element) = ELEMENTS.iter().find(|&&(code, _)| arguments.starts_with(code))?;
    seen.push(Type::Named(format!("{element}{}", arguments[1..].strip_prefix("Lj")?.parse::<u8>().ok()?)));
    seen.last().cloned()
}

fn write_type(ty: &Type, seen: &mut Vec<Type>, text: &mut String) {
    match (ty, seen.iter().position(|it| it == ty)) {
        (Type::Builtin(letter), _) => return text.push(*letter),
        (_, Some(index)) => {
            let places = std::iter::successors(index.checked_sub(1), |&it| (it >= 36).then_some(it / 36));
            let digits: Vec<char> = places.filter_map(|it| char::from_digit(it as u32 % 36, 36)).collect();
            return text.push_str(&format!("S{}_", digits.iter().rev().collect::<String>().to_uppercase()));
        }
        (Type::Named(name), None) => text.push_str(&format!("{}{name}", name.len())),
        (Type::Wrapped(letters, inner), None) => {
            text.push_str(letters);
            write_type(inner, seen, text);
        }
    }
    seen.push(ty.clone());
}

#[cfg(test)]
mod tests {
    use super::cuda_symbol;

    /// The symbols are clang's and nvcc's, for the same declarations.
    #[test]
    fn vectors_get_their_cuda_names_and_references_are_counted_again() {
        assert_eq!(cuda_symbol("_Z1kPK15HIP_vector_typeIiLj2EES2_PS0_i").unwrap(), "_Z1kPK4int2S1_PS_i");
        assert_eq!(cuda_symbol("_Z1kPK15HIP_vector_typeIfLj4EEPS_IfLj3EEif").unwrap(), "_Z1kPK6float4P6float3if");
    }

    #[test]
    fn other_symbols_stay() {
        for symbol in
            ["plain", "_Z1kPKfS0_P4Nodei", "_ZN2ns1kEP15HIP_vector_typeIfLj4EE", "_Z1kP15HIP_vector_typeI", "_Z9k"]
        {
            assert_eq!(cuda_symbol(symbol), None, "{symbol}");
        }
    }
}
