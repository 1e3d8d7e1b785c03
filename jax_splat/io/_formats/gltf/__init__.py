"""Binary glTF with the Khronos extension KHR_gaussian_splatting."""
