"""Whether an idea makes money, on rows that its models have not seen."""
