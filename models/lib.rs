//! The built-in targets of `optimal-alloc`, embedded. They are a package so that every package of
//! the workspace has its files within its own folder.

macro_rules! models {
    ($($name:literal),*) => { [$(($name, include_str!(concat!($name, ".json")))),*] };
}

/// Each target's name and JSON text.
pub const MODELS: &[(&str, &str)] = &models![
    "address-data",
    "arm32",
    "array-4096",
    "avr",
    "int-float",
    "offset-no-stack",
    "shared-scalar-vector",
    "vector-predicate"
];
