"""Three hidden layers from the cluster softmax and the features to buy and sell."""
