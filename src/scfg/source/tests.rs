//! Reading and labelling sentences.
