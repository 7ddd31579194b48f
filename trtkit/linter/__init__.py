"""`lint`: will this model build, and run correctly, on a given TensorRT?"""
