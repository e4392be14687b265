//! An XML file as a tree of elements that know their lines.

use encoding_rs::{Encoding, GBK, UTF_8};
use quick_xml::events::{BytesStart, Event};
use quick_xml::{Reader, XmlVersion};

use super::Value;
use crate::config::diagnostic::{Location, nearest};

const MAX_DEPTH: usize = 200;

pub(in crate::config) struct Element {
    /// Without its namespace prefix.
    pub name: String,
    pub at: Location,
    pub text: String,
    pub(super) attributes: Vec<Value>,
    children: Vec<Element>,
}

impl Element {
    pub fn children<'e>(&'e self, name: &'e str) -> impl Iterator<Item = &'e Element> {
        self.children.iter().filter(move |child| child.name.eq_ignore_ascii_case(name))
    }

    /// Reports other children. A misspelt one is a fault, since what it holds would be lost.
    pub fn expect_children(&self, known: &[&str]) {
        for child in &self.children {
            let (name, parent) = (&child.name, &self.name);
            match nearest(name, known.iter().copied()) {
                Some(known) if known.eq_ignore_ascii_case(name) => {}
                Some(known) => child.at.fault(format!("unknown element <{name}>; write <{known}>")),
                None if STRUCTURE.iter().any(|known| known.eq_ignore_ascii_case(name)) => child.at.fault(
                    format!("<{name}> does not belong inside <{parent}>; move it, or check the closing tags"),
                ),
                None => child.at.warn(format!("unknown element <{name}> in <{parent}> is ignored")),
            }
        }
    }
}

/// Elements whose loss would change placement or access.
const STRUCTURE: [&str; 10] = [
    "table",
    "childTable",
    "writeHost",
    "readHost",
    "firewall",
    "whitehost",
    "host",
    "blacklist",
    "privileges",
    "property",
];

pub(super) fn parse(bytes: &[u8], root: &str, file: &Location) -> Option<Element> {
    // A declaration that can be read as ASCII is not in UTF-16, whatever it says.
    let (text, encoding, _) = declared_encoding(bytes).unwrap_or(UTF_8).output_encoding().decode(bytes);
    if text.contains('\0') {
        return file.at_line(1).refuse("looks like UTF-16 without a byte order mark; save it as UTF-8");
    }
    if Encoding::for_bom(bytes).is_none()
        && encoding != UTF_8
        && !bytes.is_ascii()
        && str::from_utf8(bytes).is_ok()
    {
        file.at_line(1)
            .warn(format!("declares {}, but looks like UTF-8; if it is, declare that", encoding.name()));
    }
    let line_ends = text.match_indices(['\n', '\r']).filter(|(at, _)| !text[*at..].starts_with("\r\n"));
    let parser = Parser { text: &text, file, line_ends: line_ends.map(|(at, _)| at).collect() };
    let mut roots = parser.elements()?.into_iter();
    match (roots.next(), roots.next()) {
        (Some(element), None) if element.name.eq_ignore_ascii_case(root) => Some(element),
        (_, Some(Element { name, at, .. })) | (Some(Element { name, at, .. }), None) => {
            at.refuse(format!("<{name}> is outside the root element; put it inside <mycat:{root}>"))
        }
        (None, None) => file.at_line(1).refuse(format!("has no elements; it needs a <mycat:{root}> root")),
    }
}

fn declared_encoding(bytes: &[u8]) -> Option<&'static Encoding> {
    let Event::Decl(declaration) = Reader::from_reader(bytes.trim_ascii_start()).read_event().ok()? else {
        return None;
    };
    match declaration.encoding()?.ok()?.to_lowercase().as_str() {
        // Java's names for it.
        "cp936" | "ms936" | "windows-936" => Some(GBK),
        label => Encoding::for_label(label.as_bytes()),
    }
}

struct Parser<'a> {
    text: &'a str,
    file: &'a Location,
    line_ends: Vec<usize>,
}

impl Parser<'_> {
    fn location(&self, offset: usize) -> Location {
        self.file.at_line(self.line_ends.partition_point(|end| *end < offset) + 1)
    }

    fn elements(&self) -> Option<Vec<Element>> {
        let mut reader = Reader::from_str(self.text);
        reader.config_mut().expand_empty_elements = true;
        let (mut open, mut roots) = (Vec::<Element>::new(), Vec::new());
        loop {
            let at = self.location(reader.buffer_position() as usize);
            let event = match reader.read_event() {
                Ok(event) => event,
                Err(error) => {
                    let at = self.location(reader.error_position() as usize);
                    return at.refuse(format!("{error}; correct the XML here"));
                }
            };
            let text = match event {
                Event::Start(_) if open.len() == MAX_DEPTH => {
                    return at.refuse(format!("elements nest more than {MAX_DEPTH} deep; close some"));
                }
                Event::Start(tag) => {
                    open.push(self.element(&tag, at)?);
                    continue;
                }
                Event::End(_) => {
                    let closed = open.pop();
                    open.last_mut().map_or(&mut roots, |parent| &mut parent.children).extend(closed);
                    continue;
                }
                Event::Text(text) => text.xml10_content().into_owned(),
                Event::CData(text) => text.xml10_content().into_owned(),
                Event::GeneralRef(name) => match quick_xml::escape::unescape(&format!("&{};", &*name)) {
                    Ok(text) => text.into_owned(),
                    Err(_) => return at.refuse(BAD_AMPERSAND),
                },
                Event::Eof => break,
                _ => continue,
            };
            if let Some(element) = open.last_mut() {
                element.text += &text;
            }
        }
        match open.pop() {
            Some(Element { name, at, .. }) => at.refuse(format!("<{name}> is never closed; add its end tag")),
            None => Some(roots),
        }
    }

    fn element(&self, tag: &BytesStart, at: Location) -> Option<Element> {
        let name = tag.local_name().to_string();
        let mut attributes = Vec::new();
        for attribute in tag.attributes() {
            let Ok(attribute) = attribute else {
                return at.refuse(format!(
                    "<{name}> has a malformed or repeated attribute; write each once, as name=\"value\""
                ));
            };
            let key = attribute.key.0.trim();
            // The reader lends slices of the text, so a name's address tells its line.
            let at = self.location(key.as_ptr().addr().wrapping_sub(self.text.as_ptr().addr()));
            let Ok(value) = attribute.normalized_value(XmlVersion::Implicit1_0) else {
                return at.refuse(BAD_AMPERSAND);
            };
            if key != "xmlns" && !key.contains(':') {
                attributes.push(Value { name: key.to_owned(), raw: value.into_owned(), at });
            }
        }
        Some(Element { name, at, text: String::new(), attributes, children: Vec::new() })
    }
}

/// It quotes nothing, since the text may be a password.
const BAD_AMPERSAND: &str = "an & starts no known entity; write a plain & as &amp;";
