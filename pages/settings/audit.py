import streamlit as st


def section() -> None:
    st.write("hi")
