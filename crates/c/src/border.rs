//! What every function needs: errors, pointers and texts, and a stop to panics.

use std::ffi::{c_char, CStr, CString};
use std::fmt::Display;
use std::panic::{catch_unwind, AssertUnwindSafe};
use std::ptr::null_mut;

use optimal_alloc::{Diagnostic, Fault};

/// Whose fault an error is.
#[repr(C)]
#[derive(Clone, Copy)]
pub enum OaErrorKind {
    /// Bad input, or a bad argument.
    Input,
    /// The checker rejects a solution, or that has no allocation.
    Rejected,
    /// The input is too large for the limits.
    OverLimit,
    /// A fault of optimal-alloc.
    Internal,
}

/// Why a call failed.
#[repr(C)]
pub struct OaError {
    pub kind: OaErrorKind,
    /// With the place and a hint.
    pub message: *const c_char,
}

pub struct Failure(OaErrorKind, String);

impl Failure {
    pub fn input(message: impl Display) -> Self {
        Self(OaErrorKind::Input, format!("error: {message}"))
    }
}

impl From<Diagnostic> for Failure {
    fn from(error: Diagnostic) -> Self {
        let kind = if error.is_internal() {
            OaErrorKind::Internal
        } else if error.is_over_limit() {
            OaErrorKind::OverLimit
        } else {
            OaErrorKind::Input
        };
        Self(kind, error.to_string())
    }
}

impl From<Fault> for Failure {
    fn from(fault: Fault) -> Self {
        Self(OaErrorKind::Rejected, fault.to_string())
    }
}

/// Runs the body of a function that can fail.
pub unsafe fn guarded<T>(
    error: *mut *mut OaError,
    work: impl FnOnce() -> Result<T, Failure>,
) -> Option<T> {
    let result = catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str);
        let text = text.or(panic.downcast_ref::<&str>().copied());
        let message = format!("internal error: {}", text.unwrap_or("a panic"));
        Err(Failure(OaErrorKind::Internal, message))
    });
    if !error.is_null() {
        *error = handle(result.as_ref().err().map(|Failure(kind, message)| OaError {
            kind: *kind,
            message: c_string(message).into_raw(),
        }));
    }
    result.ok()
}

pub fn handle<T>(object: Option<T>) -> *mut T {
    object.map_or(null_mut(), |own| Box::into_raw(Box::new(own)))
}

pub unsafe fn free<T>(handle: *mut T) {
    if !handle.is_null() {
        drop(Box::from_raw(handle));
    }
}

pub unsafe fn object<'a, T>(pointer: *const T, name: &str) -> Result<&'a T, Failure> {
    let missing = || Failure::input(format!("`{name}` is NULL"));
    pointer.as_ref().ok_or_else(missing)
}

pub unsafe fn text<'a>(pointer: *const c_char, name: &str) -> Result<&'a str, Failure> {
    object(pointer, name)?;
    let text = CStr::from_ptr(pointer).to_str();
    text.map_err(|error| Failure::input(format!("`{name}` is not UTF-8: {error}")))
}

pub unsafe fn optional_text(pointer: *const c_char, name: &str) -> Result<Option<String>, Failure> {
    if pointer.is_null() {
        return Ok(None);
    }
    Ok(Some(text(pointer, name)?.into()))
}

/// A name may have a NUL in it, where C would stop reading.
pub fn c_string(text: &str) -> CString {
    CString::new(text.replace('\0', " ")).unwrap_or_default()
}

pub fn owned_text(text: Option<String>) -> *mut c_char {
    text.map_or(null_mut(), |own| c_string(&own).into_raw())
}

/// Like every function that frees, it takes NULL too.
#[no_mangle]
pub unsafe extern "C" fn oa_error_free(error: *mut OaError) {
    if let Some(own) = error.as_ref() {
        oa_text_free(own.message.cast_mut());
    }
    free(error);
}

#[no_mangle]
pub unsafe extern "C" fn oa_text_free(text: *mut c_char) {
    if !text.is_null() {
        drop(CString::from_raw(text));
    }
}
