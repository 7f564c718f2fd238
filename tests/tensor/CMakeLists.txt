verifyop_test(tensor SOURCES narrow_dtypes_test.cc tensor_test.cc DEPS verifyop_tensor)
