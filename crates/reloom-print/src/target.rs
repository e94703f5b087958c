//! The architecture and the version of PTX that a file names.

/// For an input that names no NVIDIA architecture.
const DEFAULT_GENERATION: u32 = 80;
/// The first with nearly every instruction that is printed for a generation up to 90.
const OLDEST_VERSION: (u32, u32) = (7, 8);
/// The first version for each later architecture, by the start of its name. The first match counts.
const VERSIONS: &[(&str, (u32, u32))] = &[
    ("sm_88", (9, 0)),
    ("sm_90a", (8, 0)),
    ("sm_100f", (8, 8)),
    ("sm_101f", (8, 8)),
    ("sm_120f", (8, 8)),
    ("sm_100", (8, 6)),
    ("sm_101", (8, 6)),
    ("sm_103", (8, 8)),
    ("sm_120", (8, 7)),
    ("sm_121", (8, 8)),
];
const NEWEST_VERSION: (u32, u32) = (9, 0);
pub const VECTOR_ATOMICS: (u32, u32) = (8, 1);
/// The first with every form of the asynchronous operations and of `mma`.
pub const ASYNCHRONOUS: (u32, u32) = (8, 8);
pub const ONE_WAY_FENCES: (u32, u32) = (8, 6);

pub struct Target {
    /// Such as `sm_90a`, if the input says.
    name: Option<String>,
    /// The number in the name, such as 90.
    pub generation: u32,
    /// The oldest that has every instruction printed so far.
    pub version: (u32, u32),
}

impl Target {
    pub fn new(named: Option<&str>) -> Self {
        let generation = named.and_then(|it| it.strip_prefix("sm_")?.trim_end_matches(['a', 'f']).parse().ok());
        let name = generation.and(named).map(str::to_owned);
        Self { name, generation: generation.unwrap_or(DEFAULT_GENERATION), version: OLDEST_VERSION }
    }

    /// Whether the file can be for this generation or a later one. Only a target that the input left open is raised.
    pub fn raise(&mut self, generation: u32) -> bool {
        if self.name.is_none() {
            self.generation = self.generation.max(generation);
        }
        self.generation >= generation
    }

    pub fn need_version(&mut self, version: (u32, u32)) {
        self.version = self.version.max(version);
    }

    pub fn header(&self, input_version: Option<(u32, u32)>) -> String {
        let name = self.name.clone().unwrap_or_else(|| format!("sm_{}", self.generation));
        let listed = VERSIONS.iter().find(|(start, _)| name.starts_with(start)).map(|&(_, version)| version);
        let least = listed.unwrap_or(if self.generation <= 90 { OLDEST_VERSION } else { NEWEST_VERSION });
        let (major, minor) = least.max(self.version).max(input_version.unwrap_or_default());
        format!(".version {major}.{minor}\n.target {name}\n.address_size 64")
    }
}
