//! A linked module reports the lowest architecture among its parts, and CUB and Thrust choose their
//! kernels by that. So the allocator takes the architecture of the code that it is linked with.

use super::registers::LIBRARY_VERSION;

/// A PTX version, such as `(8, 4)`.
pub type Version = (u32, u32);

/// A PTX file's `.target`, such as 90, and the `.version` that goes with it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[allow(missing_docs)]
pub struct Header {
    pub arch: u32,
    pub version: Version,
}

impl Header {
    /// The file's own, if it has both lines.
    pub fn of(ptx: &str) -> Option<Self> {
        let numbers = |directive| {
            let rest = ptx.lines().find_map(|line| line.trim_start().strip_prefix(directive))?;
            Some(rest.split(|c: char| !c.is_ascii_digit()).filter_map(|digits| digits.parse().ok()))
        };
        let mut version = numbers(".version")?;
        Some(Self {
            arch: numbers(".target")?.next()?,
            version: (version.next()?, version.next()?),
        })
    }

    /// With the first version that has both the architecture and the allocator's directives.
    pub fn for_allocator_on(arch: u32) -> Self {
        Self { arch, version: if matches!(arch, 88 | 110) { (9, 0) } else { LIBRARY_VERSION } }
    }

    /// The PTX for this architecture, or `None` if its own is no lower.
    pub fn raise(self, ptx: &str) -> Option<String> {
        let own = Self::of(ptx).filter(|own| own.arch < self.arch)?;
        Some(Self { version: own.version.max(self.version), ..self }.write_into(ptx))
    }

    pub(super) fn write_into(self, ptx: &str) -> String {
        let (major, minor) = self.version;
        let version = format!(".version {major}.{minor}\n");
        let target = format!(".target sm_{}\n", self.arch);
        let lines = ptx.split_inclusive('\n').map(|line| match line.split_whitespace().next() {
            Some(".version") => &version,
            Some(".target") => &target,
            _ => line,
        });
        lines.collect()
    }
}

#[cfg(test)]
mod tests {
    use super::Header;

    const PTX: &str = "// A comment\n.version 8.8 // a note\n.target sm_75\n.address_size 64\n";

    fn with(version: &str, arch: u32) -> Option<String> {
        Some(format!("// A comment\n.version {version}\n.target sm_{arch}\n.address_size 64\n"))
    }

    #[test]
    fn the_library_takes_the_users_architecture_and_the_newer_version() {
        let like = |user| Header::of(user).unwrap().raise(PTX);
        assert_eq!(like(".version 7.8\n.target sm_90a, debug\n"), with("8.8", 90));
        let untidy = "// .target sm_52\r\n\t.version 19.1\r\n\t.target\tsm_120f\r\n";
        assert_eq!(like(untidy), with("19.1", 120));
    }

    #[test]
    fn a_late_architecture_brings_its_version() {
        assert_eq!(Header::for_allocator_on(110).raise(PTX), with("9.0", 110));
        assert_eq!(Header::for_allocator_on(120).raise(PTX), with("8.8", 120));
    }

    #[test]
    fn an_older_architecture_or_no_header_leaves_the_library_alone() {
        assert_eq!(Header::of(".version 6.0\n.target sm_52").unwrap().raise(PTX), None);
        assert_eq!(Header::for_allocator_on(75).raise(PTX), None);
        assert_eq!(Header::of(".version\n.target"), None);
    }
}
