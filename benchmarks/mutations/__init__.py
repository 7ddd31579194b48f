"""The mutation benchmark: does `compare` fail models with planted faults, and pass sound conversions?"""
