# Build from the repository's root:
#   docker build -f examples/agentkit/Dockerfile -t agentkit-host .
FROM python:3.12-slim

# The built-in agent needs VeADK. For an agent of your own, pass "[adk]" or "" instead.
ARG EXTRAS="[veadk]"

WORKDIR /src
COPY pyproject.toml README.md _agentkit_client_pytest.py ./
COPY agentkit_client agentkit_client
RUN python -m pip install --no-cache-dir ".${EXTRAS}"

# AGENTKIT_AGENT_CLASS finds modules here.
WORKDIR /app
COPY examples/agentkit/greeter.py ./

ENV AGENTKIT_BIND_HOST=0.0.0.0 PORT=8000 HOME=/tmp PYTHONUNBUFFERED=1
USER 10001:10001
EXPOSE 8000
ENTRYPOINT ["python", "-m", "agentkit_client.agentkit"]
