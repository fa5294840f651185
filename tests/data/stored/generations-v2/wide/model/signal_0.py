def hesitation(output):
    return output.reasoning.count("Wait")
